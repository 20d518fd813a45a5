// The list of methods, and the page of one.
"use strict";

const listMethodEntries = (data, method) =>
  data.tables.flatMap((table) =>
    table.rows.filter((row) => row.method === method).map((row) => ({ ...row, table })),
  );

function renderMethodsPage({ data }) {
  const cards = data.methods.map((card) => ({
    ...card,
    method: card.name,
    ranked: listMethodEntries(data, card.name).filter((row) => row.rank).length,
  }));
  const columns = [
    METHOD_COLUMN,
    { key: "summary", title: "Idea", isText: true, getValue: (card) => card.summary },
    {
      key: "kinds",
      title: "Kinds",
      isText: true,
      getValue: (card) => (card.kinds.length > 4 ? "all" : card.kinds.join(", ")),
    },
    { key: "ranked", title: "Boards", getValue: (card) => card.ranked },
  ];
  const facets = {
    family: cards.map((card) => card.family),
    kind: cards.flatMap((card) => card.kinds),
  };
  const matchesCard = (card) =>
    matchesFilters({ family: card.family, kind: card.kinds }, card.name, card.family, card.summary);
  return [
    createElement("h1", null, "Methods"),
    renderFilters(facets, () => renderTable("methods", columns, cards.filter(matchesCard))),
  ];
}

function renderMethodPage({ data, release }) {
  const card = data.methods.find(({ name }) => name === PAGE.name);
  const entries = listMethodEntries(data, PAGE.name);
  const definitions = card && {
    Source: card.paper === "none" ? "" : card.paper,
    Departures: card.departures,
    "Tuned on dev of": card.tuned_on.join(", "),
    "Runs on": card.kinds.join(", "),
    Needs: card.needs.join("; "),
    Code: card.file,
  };
  const render = () => {
    const rows = entries.filter((row) =>
      matchesFilters(getBoardFacets(row.table.board), row.task, row.track),
    );
    const [ranked, unranked] = [rows.filter((row) => row.rank), rows.filter((row) => !row.rank)];
    const boardColumn = {
      key: "board",
      title: "Board",
      isText: true,
      isPinned: true,
      getValue: (row) => row.table.name,
      renderCell: (row) => [
        renderBoardLink(row.table),
        createElement(
          "span.under",
          null,
          `${row.metric} `,
          renderBoardChips(row.table.board),
          row.tuned && renderChip("tuned on dev", "warn"),
        ),
      ],
    };
    const rankColumn = {
      ...RANK_COLUMN,
      renderCell: (row) => [
        RANK_COLUMN.renderCell(row),
        renderMuted(` of ${row.table.rows.filter((other) => other.rank).length}`),
      ],
    };
    const negativeTransferColumn = {
      key: "harm",
      title: "Negative transfer",
      getValue: (row) => row.negative_transfer.length,
      renderCell: ({ negative_transfer: { length }, directions }) =>
        length
          ? createElement("span.flag", null, `▼ ${length} of ${Object.keys(directions).length}`)
          : renderMuted("none"),
    };
    const renderDetails = (row) => renderEntryDetails(row, `${release}/${row.table.name}`);
    return [
      !rows.length && renderNoMatches(),
      ranked.length > 0 &&
        renderTable(
          "ranked",
          [
            boardColumn,
            rankColumn,
            SCORE_COLUMN,
            WORST_COLUMN,
            createGainColumn(ranked, "Gain"),
            negativeTransferColumn,
            COST_COLUMN,
            EVIDENCE_COLUMN,
          ],
          ranked,
          renderDetails,
        ),
      unranked.length > 0 && [
        createElement("h2", null, "Not ranked"),
        renderTable(
          "unranked",
          [boardColumn, REASON_COLUMN, SCORE_COLUMN, COST_COLUMN, EVIDENCE_COLUMN],
          unranked,
          renderDetails,
        ),
      ],
      rows.length > 0 && [
        createElement("h2", null, "Reproduce"),
        renderCommand(sortUnique(rows.map((row) => row.command)).join("\n")),
      ],
    ];
  };
  return [
    createElement("h1", null, PAGE.name),
    card && [
      createElement("p.lead", null, card.summary),
      createElement(
        "p",
        null,
        renderChip(card.family),
        renderChip(card.fidelity, card.fidelity === "from-summary" ? "warn" : ""),
        renderChip(`revision ${card.revision}`),
      ),
      renderDefinitionList(definitions),
    ],
    createElement("h2", null, "Results"),
    entries.length
      ? renderFilters(collectFacets(entries.map((row) => row.table)), render, "Task or track")
      : [
          createElement("p.empty", null, "None in this release. To see where it can run:"),
          renderCommand("geoshift methods --task TASK"),
        ],
  ];
}

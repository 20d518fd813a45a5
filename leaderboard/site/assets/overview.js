// The front page: summary figures, overall rankings and the list of boards.
"use strict";

function renderOverviewPage({ catalog, data, release }) {
  const boardsWithResults = new Set(data.tables.map((table) => table.name));
  const emptyBoards =
    release === "latest" ? catalog.boards.filter(({ name }) => !boardsWithResults.has(name)) : [];
  const ranked = data.tables.flatMap((table) => table.rows.filter((row) => row.rank));
  const adaptedRows = ranked.filter(
    (row) => row.method !== BASELINE && !row.simulated && row.gain != null,
  );
  const negativeTransferRows = adaptedRows.filter((row) => row.negative_transfer.length);
  const renderTile = (value, label) =>
    createElement(
      "div",
      null,
      createElement("b", null, value),
      createElement("span.under", null, label),
    );
  const facets = {
    family: data.methods.map((card) => card.family),
    ...collectFacets([...data.tables, ...emptyBoards]),
  };
  return [
    createElement("h1", null, "Which domain adaptation works both ways?"),
    createElement(
      "p.lead",
      null,
      "A model trained on one place, date or sensor fails on the next. These boards compare the remedies in remote sensing under one protocol.",
    ),
    createElement(
      "div.tiles",
      null,
      renderTile(data.tables.length, "boards with results"),
      renderTile(sortUnique(ranked.map((row) => row.method)).length, "methods ranked"),
      renderTile(ranked.length, "ranked entries"),
      renderTile(
        adaptedRows.length
          ? `${formatNumber((100 * negativeTransferRows.length) / adaptedRows.length, 0)}%`
          : "–",
        `of entries on real shifts are ${adaptedRows[0]?.gain_intervals ? "clearly below source-only" : "below source-only, if only within noise,"} in some direction`,
      ),
    ),
    renderFilters(facets, () => {
      const groupsByBoardCount = data.overall.toSorted((a, b) => b.boards.length - a.boards.length);
      const groups = groupsByBoardCount
        .map((group) => renderOverallRanking(group, data.tables))
        .filter(Boolean);
      return [
        createElement("h2", null, "Overall rankings"),
        createElement(
          "p.note",
          null,
          "Normalised gain is the share of source-only's error that a method removes, averaged over boards. A method needs a rank on every board of its group, so skipping a hard one cannot pay. Simulated shifts are left out.",
        ),
        groups.length ? createElement("div.groups", null, groups) : renderNoMatches(),
        createElement("h2", null, "Boards"),
        renderBoardsTable(data.tables),
        emptyBoards.length > 0 && [
          createElement("h2", null, "Boards waiting for a first entry"),
          renderEmptyBoards(emptyBoards, catalog),
        ],
      ];
    }),
  ];
}

function renderOverallRanking(group, tables) {
  const boards = group.boards.map((name) => tables.find((table) => table.name === name));
  const tasks = boards.map(({ board }) => board.task);
  const rows = group.rows.filter((row) =>
    matchesFilters(
      { family: row.family, ...getBoardFacets(group) },
      row.method,
      row.family,
      ...tasks,
    ),
  );
  if (!rows.length) return null;
  const limit = Math.max(...group.rows.flatMap((row) => Object.values(row.boards).map(Math.abs)));
  const boardColumns = boards.map(({ name, board }) => ({
    key: name,
    title: board.task,
    getValue: (row) => row.boards[name],
    renderCell: (row) => renderHeatCell(row.boards[name], limit),
  }));
  const [rankedRows, unrankedRows] = [
    rows.filter((row) => row.rank),
    rows.filter((row) => !row.rank),
  ];
  const id = `${group.kind}-${group.setting}-${group.track}`;
  return createElement(
    "section",
    { "--boards": boards.length },
    createElement(
      "h3",
      null,
      group.kind,
      " ",
      renderChip(group.setting),
      renderChip(group.track),
      boards.every(({ board }) => board.small) && renderSmallChip(),
      " ",
      renderMuted(formatCount(boards.length, "board")),
    ),
    rankedRows.length > 0 &&
      renderTable(
        id,
        [
          RANK_COLUMN,
          METHOD_COLUMN,
          createGainColumn(rankedRows, "Normalised gain, %"),
          ...boardColumns,
        ],
        rankedRows,
      ),
    unrankedRows.length > 0 &&
      createElement(
        "details",
        null,
        createElement(
          "summary",
          null,
          `No rank: ${formatCount(unrankedRows.length, "method")} not ranked on every board`,
        ),
        renderTable(`${id}-partial`, [METHOD_COLUMN, ...boardColumns], unrankedRows),
      ),
  );
}

function renderBoardsTable(tables) {
  const rows = tables.flatMap((table) => {
    const facets = getBoardFacets(table.board);
    const entries = table.rows.filter((row) =>
      matchesFilters({ family: row.family, ...facets }, row.method, row.family, table.board.task),
    );
    const [best, baseline] = [
      entries.find((row) => row.rank),
      table.rows.find((row) => row.rank && row.method === BASELINE),
    ];
    return entries.length
      ? [{ ...best, table, entries: entries.length, baseline: baseline?.score }]
      : [];
  });
  return renderTable(
    "boards",
    [
      {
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
            `${row.table.board.kind} · ${row.table.board.metric} `,
            renderBoardChips(row.table.board),
          ),
        ],
      },
      { key: "entries", title: "Entries", getValue: (row) => row.entries },
      createNumberColumn("baseline", "Source only"),
      {
        ...METHOD_COLUMN,
        title: "Best",
        isPinned: false,
        renderCell: (row) => (row.method ? renderMethodLink(row.method) : "–"),
      },
      SCORE_COLUMN,
      createGainColumn(rows, "Its gain"),
    ],
    rows,
  );
}

function renderEmptyBoards(tables, catalog) {
  const visibleTables = tables.filter(({ board }) =>
    matchesFilters(getBoardFacets(board), board.task, board.kind),
  );
  const tasks = sortUnique(visibleTables.map(({ board }) => board.task));
  const renderCard = (task) => {
    const taskTables = visibleTables.filter(({ board }) => board.task === task);
    return createElement(
      "li",
      null,
      createElement("b", null, task),
      " ",
      renderMuted(taskTables[0].board.kind),
      createElement("span.under", null, catalog.tasks[task].description),
      createElement(
        "div.links",
        null,
        taskTables.map(({ name, board }) => renderLink(`boards/${name}`, board.track)),
      ),
    );
  };
  return tasks.length ? createElement("ul.cards", null, tasks.map(renderCard)) : renderNoMatches();
}

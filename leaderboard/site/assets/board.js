// The page of one board.
"use strict";

const EXPORT_FORMATS = {
  csv: ["CSV", "csv"],
  markdown: ["Markdown", "md"],
  latex: ["LaTeX", "tex"],
  json: ["JSON", "json"],
};

function renderBoardPage({ catalog, data, release }) {
  const isPageBoard = ({ name }) => name === PAGE.name;
  const [releaseTable, catalogTable] = [
    data.tables.find(isPageBoard),
    catalog.boards.find(isPageBoard),
  ];
  if (!releaseTable && (release !== "latest" || !catalogTable)) {
    return [
      createElement("h1", null, PAGE.name),
      createElement("p.empty", null, `This board has no results in the release ${release}.`),
    ];
  }
  const { board, rows } = releaseTable ?? catalogTable;
  const taskDetails = catalog.tasks[board.task];
  const quotedTables = catalog.quoted.filter((table) => table.tasks.includes(board.task));
  const dataName = `${release}/${PAGE.name}`;
  return [
    createElement("h1", null, board.task, " ", renderMuted(`v${board.version} ${board.track}`)),
    createElement("p.lead", null, taskDetails?.description),
    createElement(
      "p",
      null,
      [
        board.kind,
        board.setting,
        `${board.metric} (${board.metric === "psnr" ? "dB" : "%"})`,
        formatCount(board.directions.length, "direction"),
        formatCount(board.seeds.length, "seed"),
      ].map((text) => renderChip(text)),
      board.resolution !== null &&
        renderChip(
          `detects gains from ${board.resolution.toFixed(1)} ${board.metric === "psnr" ? "dB" : "points"}`,
        ),
      renderBoardChips(board),
      !catalogTable && renderChip("superseded version", "warn"),
    ),
    releaseTable
      ? renderFilters({ family: rows.map((row) => row.family) }, () =>
          renderResults(board, rows, dataName),
        )
      : renderFirstEntryGuide(board),
    quotedTables.length > 0 && [
      createElement("h2", null, "Quoted from papers"),
      quotedTables.map((table, index) => renderQuotedTable(table, `quoted-${index}`)),
    ],
    taskDetails && createElement("p.note", null, "Data: ", taskDetails.credits.join(" ")),
  ];
}

function renderResults(board, allRows, dataName) {
  const rows = allRows.filter((row) =>
    matchesFilters({ family: row.family }, row.method, row.family),
  );
  const [ranked, unranked] = [rows.filter((row) => row.rank), rows.filter((row) => !row.rank)];
  const directionColumns = board.directions.map((pair) => createDirectionColumn(pair.join("->")));
  const gapColumns = allRows.some((row) => row.gap_closed != null)
    ? [
        createNumberColumn(
          "gap_closed",
          "Gap, %",
          "The share of the gap to target-only that is closed",
          0,
        ),
      ]
    : [];
  const renderDetails = (row) => renderEntryDetails(row, dataName);
  const summaryColumns = [WORST_COLUMN, createGainColumn(ranked, "Gain"), ...gapColumns];
  // With many directions, the summary columns come first so that the gain stays in the viewport.
  const scoreColumns =
    directionColumns.length > 4
      ? [...summaryColumns, ...directionColumns]
      : [...directionColumns, ...summaryColumns];
  const rowsWithGain = ranked.filter((row) => row.gain != null);
  return [
    !rows.length && renderNoMatches(),
    ranked.length > 0 &&
      renderTable(
        "ranked",
        [RANK_COLUMN, METHOD_COLUMN, SCORE_COLUMN, ...scoreColumns, COST_COLUMN, EVIDENCE_COLUMN],
        ranked,
        renderDetails,
      ),
    createElement(
      "div.foot",
      null,
      createElement(
        "p.note",
        null,
        "± is the spread over seeds. ",
        createElement("span.flag", null, "▼"),
        allRows[0].gain_intervals
          ? " is negative transfer: its 95% interval is below source-only. ▽ is below it, but within noise."
          : " is below source-only, which may be within noise.",
        " ≈1 means that a paired test cannot separate it from rank 1. * was built from a summary of its paper.",
        allRows.some((row) => row.tuned) && " † was tuned on this task's dev split.",
      ),
      createElement(
        "div.exports",
        null,
        renderMuted("Whole board as"),
        Object.keys(EXPORT_FORMATS).map((format) => renderExportButton(format, dataName)),
      ),
    ),
    unranked.length > 0 && [
      createElement("h2", null, "Not ranked"),
      renderTable(
        "unranked",
        [
          METHOD_COLUMN,
          REASON_COLUMN,
          SCORE_COLUMN,
          ...directionColumns,
          COST_COLUMN,
          EVIDENCE_COLUMN,
        ],
        unranked,
        renderDetails,
      ),
    ],
    rowsWithGain.length > 0 &&
      createElement(
        "div.figures",
        null,
        renderGainPlot(board, rowsWithGain),
        renderCostPlot(board, rowsWithGain),
        renderTransferMatrix(board, rowsWithGain),
      ),
  ];
}

function createDirectionColumn(direction) {
  const renderCell = (row) => [
    renderTransferMark(row, direction),
    formatNumber(row.directions[direction]),
    direction in row.spreads && renderMuted(` ± ${formatNumber(row.spreads[direction])}`),
  ];
  return {
    key: direction,
    title: formatDirection(direction),
    getValue: (row) => row.directions[direction],
    renderCell,
  };
}

function renderTransferMark(row, direction) {
  const interval = row.gain_intervals?.[direction];
  const title = `${formatSigned(row.gains[direction])}${interval ? ` [${interval.map(formatSigned).join(", ")}]` : ""} against source-only`;
  if (row.negative_transfer.includes(direction))
    return createElement(
      "span.flag",
      { role: "img", "aria-label": "negative transfer", title },
      "▼ ",
    );
  return (
    row.gains[direction] < -1e-9 &&
    createElement(
      "span.muted",
      { role: "img", "aria-label": "below source-only, within noise", title },
      "▽ ",
    )
  );
}

async function renderEntryDetails(row, dataName) {
  const { per_class: scoresByClass } = JSON.parse((await loadData(dataName)).json).find(
    (exportedRow) => exportedRow.entry === row.entry,
  );
  const directions = Object.keys(row.directions);
  const extraScores = Object.entries(row.also)
    .map(([name, score]) => `${name} ${formatNumber(score)}`)
    .join(", ");
  const definitions = {
    Also: extraScores,
    Environment: row.environment,
    "Submitted by": row.author,
    Notes: row.notes,
    Incidents: row.incidents.join("; "),
    Entry: row.entry,
  };
  const classRows = Object.entries(scoresByClass).map(([name, scores]) => [
    name,
    ...directions.map((direction) => formatNumber(scores[direction])),
  ]);
  return [
    renderDefinitionList(definitions),
    renderCommand(row.command),
    classRows.length > 0 &&
      renderPlainTable(["Class", ...directions.map(formatDirection)], classRows),
  ];
}

function renderExportButton(format, dataName) {
  const [label, suffix] = EXPORT_FORMATS[format];
  const onclick = async () => {
    const href = URL.createObjectURL(
      new Blob([(await loadData(dataName))[format]], { type: "application/octet-stream" }),
    );
    createElement("a", { href, download: `${PAGE.name}.${suffix}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  return createElement("button", { type: "button", name: format, onclick }, label);
}

function renderFirstEntryGuide({ task, track, access }) {
  return createElement(
    "section.first",
    null,
    createElement("h2", null, "No results yet. Be the first."),
    createElement(
      "p",
      null,
      access === "open"
        ? "The first entry includes source-only, which sets the fingerprint of the data. In a clone of the repository, run these and open a pull request."
        : "This board rests on the maintainers' extracts. Submit your method on an open board, and they add it here with these commands.",
    ),
    renderCommand(
      [
        `geoshift data fetch ${task}`,
        `geoshift methods --task ${task}`,
        `geoshift bench --task ${task} --track ${track} --method source-only --method METHOD`,
        "geoshift leaderboard submit runs",
        "geoshift leaderboard check",
      ].join("\n"),
    ),
  );
}

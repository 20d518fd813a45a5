// The page of scores that are quoted from papers.
"use strict";

function renderQuotedTable(quoted, id) {
  const rows = quoted.rows.map((row, index) => ({ ...row, oneWay: quoted.one_way[index] }));
  const methodColumn = {
    ...METHOD_COLUMN,
    renderCell: (row) => [
      row.method,
      " ",
      row.oneWay && renderChip("one way", "warn"),
      createElement("span.under", null, row.note),
    ],
  };
  const columns = quoted.columns.map((column, index) => ({
    key: `c${index}`,
    title: [formatDirection(column.direction), createElement("span.under", null, column.measure)],
    getValue: (row) => (row.values[index] == null ? null : parseFloat(row.values[index])),
    renderCell: (row) => row.values[index] ?? renderMuted("–"),
  }));
  return createElement(
    "section",
    null,
    createElement("h3", null, quoted.title, " ", renderChip("quoted, not ranked", "warn")),
    createElement("p.note", null, quoted.source, " ", quoted.caution),
    renderTable(id, [methodColumn, ...columns], rows),
  );
}

function renderQuotedPage({ catalog }) {
  return [
    createElement("h1", null, "Numbers quoted from papers"),
    createElement(
      "p.lead",
      null,
      "These were not run here, and cannot be compared with the boards. A row that reports a direction without its reverse is marked one way.",
    ),
    catalog.quoted.map((quoted, index) => renderQuotedTable(quoted, `quoted-${index}`)),
  ];
}

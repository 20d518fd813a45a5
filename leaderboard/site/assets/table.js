// Sortable tables, and the columns that several pages use.
"use strict";

// A column has a `key`, a `title`, a function `getValue` whose result is sorted, and optionally a
// function `renderCell` whose result is displayed instead. `isText` columns are left-aligned.
// `isText` and `ascending` columns sort in ascending order first, and `isPinned` columns stay
// visible during horizontal scrolling. `renderDetails`, if present, renders a row's expandable panel.
function renderTable(id, columns, rows, renderDetails) {
  if (!rows.length) return renderNoMatches();
  const body = createElement("tbody");
  const headerCells = columns.map((column) => {
    const onclick = () => {
      const [key, descending] = getSortOrder();
      const nextDescending =
        key === column.key ? !descending : !(column.isText || column.ascending);
      urlState.set({ [`${id}-sort`]: (nextDescending ? "-" : "") + column.key });
      render();
    };
    const label = createElement(
      "button",
      { type: "button", title: column.hint, onclick },
      column.title,
    );
    return createElement(getCellTag("th", column), { scope: "col", "data-key": column.key }, label);
  });

  function getSortOrder() {
    const sortParameter = urlState.get(`${id}-sort`);
    return [sortParameter.replace(/^-/, ""), sortParameter.startsWith("-")];
  }

  function render() {
    const [key, descending] = getSortOrder();
    const column = columns.find((candidate) => candidate.key === key);
    const compareRows = (first, second) => {
      const [a, b] = [column.getValue(first), column.getValue(second)];
      if (a == null || b == null) return (a == null) - (b == null); // missing values sort last
      return (a > b ? 1 : a < b ? -1 : 0) * (descending ? -1 : 1);
    };
    headerCells.forEach((header, index) => {
      if (columns[index] === column)
        header.setAttribute("aria-sort", descending ? "descending" : "ascending");
      else header.removeAttribute("aria-sort");
    });
    setChildren(body, (column ? [...rows].sort(compareRows) : rows).map(renderRow));
  }

  function renderRow(row) {
    const cells = columns.map((column) =>
      createElement(
        getCellTag("td", column),
        { "data-key": column.key },
        (column.renderCell ?? column.getValue)(row),
      ),
    );
    const rowElement = createElement("tr", null, cells);
    if (renderDetails)
      rowElement.append(createElement("td", null, renderDetailsButton(row, rowElement)));
    return rowElement;
  }

  function renderDetailsButton(row, rowElement) {
    const content = createElement("div.inset");
    const detailsRow = createElement(
      "tr.details",
      null,
      createElement("td", { colspan: columns.length + 1 }, content),
    );
    const onclick = async () => {
      const shouldExpand = button.getAttribute("aria-expanded") === "false";
      button.setAttribute("aria-expanded", shouldExpand);
      if (!shouldExpand) return detailsRow.remove();
      rowElement.after(detailsRow);
      setChildren(content, await renderDetails(row));
    };
    const button = createElement(
      "button.more",
      { type: "button", "aria-expanded": false, onclick },
      "details",
    );
    return button;
  }

  render();
  const header = createElement(
    "thead",
    null,
    createElement("tr", null, headerCells, renderDetails && createElement("td")),
  );
  const regionAttributes = { tabindex: 0, role: "region", "aria-label": `Table: ${id}` };
  return createElement(
    "div.scroll",
    regionAttributes,
    createElement("table", { id }, header, body),
  );
}

const getCellTag = (tag, column) =>
  tag + (column.isText ? ".text" : "") + (column.isPinned ? ".pin" : "");

function renderPlainTable(header, rows) {
  const renderRow = (tag, cells) =>
    createElement(
      "tr",
      null,
      cells.map((cell, index) => createElement(index ? tag : `${tag}.text`, null, cell)),
    );
  const tableElement = createElement(
    "table",
    null,
    createElement("thead", null, renderRow("th", header)),
    createElement(
      "tbody",
      null,
      rows.map((row) => renderRow("td", row)),
    ),
  );
  return createElement("div.scroll", { tabindex: 0 }, tableElement);
}

// Render `text` on a background whose color encodes the sign and the magnitude of `value`.
function renderHeatCell(value, limit, text = formatSigned(value)) {
  if (value == null) return renderMuted("–");
  const strength = `${Math.round(55 * Math.min(Math.abs(value) / (limit || 1), 1))}%`;
  return createElement(`span.heat.${value < 0 ? "down" : "up"}`, { "--strength": strength }, text);
}

// Create a column that draws each gain with its interval, on one scale for all `rows`.
function createGainColumn(rows, title) {
  const bounds = [0, ...rows.flatMap((row) => row.gain_interval ?? [])];
  const [low, high] = [Math.min(...bounds), Math.max(...bounds)];
  const scaleX = (value) => 5 + (90 * (value - low)) / (high - low || 1);
  const renderCell = (row) => {
    if (row.gain == null || row.method === BASELINE)
      return renderMuted(row.gain == null ? "–" : "baseline");
    const [lowerBound, upperBound] = row.gain_interval;
    const whisker = createElement(
      `svg.whisker.${lowerBound > 0 ? "up" : upperBound < 0 ? "down" : "flat"}`,
      { viewBox: "0 0 100 16", "aria-hidden": true },
      createElement("line.zero", { x1: scaleX(0), x2: scaleX(0), y1: 0, y2: 16 }),
      createElement("line", { x1: scaleX(lowerBound), x2: scaleX(upperBound), y1: 8, y2: 8 }),
      createElement("circle", { cx: scaleX(row.gain), cy: 8, r: 3.2 }),
    );
    return [
      createElement("b", null, formatSigned(row.gain)),
      createElement(
        "span.range",
        null,
        `[${formatSigned(lowerBound)}, ${formatSigned(upperBound)}]`,
      ),
      whisker,
    ];
  };
  return {
    key: "gain",
    title,
    hint: "Over source-only, with a 95% interval",
    getValue: (row) => row.gain,
    renderCell,
  };
}

const createNumberColumn = (key, title, hint, digits) => ({
  key,
  title,
  hint,
  getValue: (row) => row[key],
  renderCell: (row) => formatNumber(row[key], digits),
});

const RANK_COLUMN = {
  key: "rank",
  title: "Rank",
  ascending: true,
  getValue: (row) => row.rank,
  renderCell: (row) => [
    row.rank ?? "–",
    row.tie &&
      row.tie !== row.rank &&
      renderChip(`≈${row.tie}`, "", `A paired test cannot separate it from rank ${row.tie}`),
  ],
};
const METHOD_COLUMN = {
  key: "method",
  title: "Method",
  isText: true,
  isPinned: true,
  getValue: (row) => row.method,
  renderCell: (row) => [
    renderMethodLink(row.method),
    row.fidelity === "from-summary" &&
      createElement("abbr", { title: "Built from a summary of its paper" }, "*"),
    row.tuned &&
      createElement("abbr", { title: "Its defaults were tuned on this task's dev split" }, "†"),
    createElement("span.under", null, [row.family, row.options].filter(Boolean).join(" · ")),
  ],
};
const SCORE_COLUMN = {
  ...createNumberColumn("score", "Score"),
  renderCell: (row) => createElement("b", null, formatNumber(row.score)),
};
const WORST_COLUMN = createNumberColumn("worst", "Worst", "The lowest direction");
const COST_COLUMN = {
  key: "seconds",
  title: "Cost",
  hint: "For one run",
  ascending: true,
  getValue: (row) => row.seconds,
  renderCell: (row) => formatDuration(row.seconds),
};
const EVIDENCE_COLUMN = {
  key: "evidence",
  title: "Evidence",
  isText: true,
  getValue: (row) => row.evidence,
  renderCell: (row) => [
    renderChip(
      row.evidence,
      { rerun: "good", inconclusive: "warn", "rerun differs": "bad" }[row.evidence],
    ),
    row.tolerance != null &&
      createElement(
        "span.under",
        { title: "The largest difference that the rerun would tolerate" },
        `tolerance ${formatNumber(row.tolerance)}`,
      ),
    row.incidents.length > 0 &&
      createElement(
        "span.under",
        null,
        renderChip(formatCount(row.incidents.length, "incident"), "bad", row.incidents.join("; ")),
      ),
  ],
};
const REASON_COLUMN = {
  key: "reason",
  title: "Why it has no rank",
  isText: true,
  getValue: (row) => row.unranked.join("; "),
};

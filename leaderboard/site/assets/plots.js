// The plots of a board.
"use strict";

const [WIDTH, HEIGHT, MARGIN_LEFT, MARGIN_RIGHT, MARGIN_TOP, MARGIN_BOTTOM] = [
  400, 330, 46, 14, 12, 42,
];

// An axis has `ticks`, as [value, text] pairs, and `normalize`, which maps a value to [0, 1].
function createLinearAxis(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const margin = 0.1 * (high - low) || 1;
  const minStep = (high - low + 2 * margin) / 6;
  const power = 10 ** Math.floor(Math.log10(minStep));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= minStep);
  const firstTickIndex = Math.ceil((low - margin) / step);
  const ticks = Array.from({ length: 8 }, (_, index) => (firstTickIndex + index) * step).filter(
    (tick) => tick <= high + margin,
  );
  return {
    ticks: ticks.map((tick) => [
      tick,
      formatNumber(tick, Math.min(Math.max(-Math.floor(Math.log10(step)), 0), 9)),
    ]),
    normalize: (value) => (value - low + margin) / (high - low + 2 * margin),
  };
}

// Create a logarithmic axis for durations in seconds.
function createCostAxis(values) {
  const toLogScale = (value) => Math.log10(Math.max(value, 0.01));
  const axis = createLinearAxis([
    Math.min(...values.map(toLogScale)) - 0.2,
    Math.max(...values.map(toLogScale)) + 0.2,
  ]);
  const tickSeconds = [0.1, 0.3, 1, 3, 10, 30, 120, 600, 1800, 7200, 36000];
  const ticks = tickSeconds.map((tick) => [tick, formatDuration(tick).replace(".0", "")]);
  const normalize = (value) => axis.normalize(toLogScale(value));
  return {
    normalize,
    ticks: ticks.filter(([tick]) => normalize(tick) >= 0 && normalize(tick) <= 1),
  };
}

// With `showQuadrants`, the zero lines are emphasized and the positive quadrant is shaded.
function renderScatterPlot(points, xAxis, yAxis, xLabel, yLabel, showQuadrants) {
  const scaleX = (value) =>
    MARGIN_LEFT + (WIDTH - MARGIN_LEFT - MARGIN_RIGHT) * xAxis.normalize(value);
  const scaleY = (value) =>
    HEIGHT - MARGIN_BOTTOM - (HEIGHT - MARGIN_TOP - MARGIN_BOTTOM) * yAxis.normalize(value);
  const [right, bottom] = [WIDTH - MARGIN_RIGHT, HEIGHT - MARGIN_BOTTOM];
  // Each label takes the first candidate position that overlaps nothing. If there is none, the name
  // appears only in the tooltip.
  const occupiedBoxes = points.map((point) => [scaleX(point.x) - 4, scaleY(point.y) - 4, 8, 8]);
  const renderLabel = (point) => {
    const [width, cx, cy] = [6.6 * point.name.length, scaleX(point.x), scaleY(point.y)];
    const candidatePositions = [
      [cx + 7, cy - 6],
      [cx - 7 - width, cy - 6],
      [cx - width / 2, cy - 18],
      [cx - width / 2, cy + 6],
      [cx + 5, cy + 4],
      [cx + 5, cy - 16],
    ];
    const hasOverlap = ([left, top]) =>
      occupiedBoxes.some(
        ([boxLeft, boxTop, boxWidth, boxHeight]) =>
          left < boxLeft + boxWidth &&
          boxLeft < left + width &&
          top < boxTop + boxHeight &&
          boxTop < top + 12,
      );
    const position = candidatePositions.find(
      ([left, top]) =>
        left > MARGIN_LEFT && left + width < WIDTH && top > 0 && !hasOverlap([left, top]),
    );
    if (position) occupiedBoxes.push([...position, width, 12]);
    return (
      position && createElement("text.name", { x: position[0], y: position[1] + 10 }, point.name)
    );
  };
  const getGridLineTag = (tick) => (showQuadrants && tick === 0 ? "line.zero" : "line.grid");
  return createElement(
    "svg.plot",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${yLabel} against ${xLabel}` },
    showQuadrants &&
      createElement("rect.both", {
        x: scaleX(0),
        y: MARGIN_TOP,
        width: right - scaleX(0),
        height: scaleY(0) - MARGIN_TOP,
      }),
    xAxis.ticks.map(([tick, text]) => [
      createElement(getGridLineTag(tick), {
        x1: scaleX(tick),
        x2: scaleX(tick),
        y1: MARGIN_TOP,
        y2: bottom,
      }),
      createElement("text.middle", { x: scaleX(tick), y: bottom + 15 }, text),
    ]),
    yAxis.ticks.map(([tick, text]) => [
      createElement(getGridLineTag(tick), {
        x1: MARGIN_LEFT,
        x2: right,
        y1: scaleY(tick),
        y2: scaleY(tick),
      }),
      createElement("text.end", { x: MARGIN_LEFT - 6, y: scaleY(tick) + 4 }, text),
    ]),
    createElement("text.middle", { x: (MARGIN_LEFT + right) / 2, y: HEIGHT - 6 }, xLabel),
    createElement(
      "text.middle",
      { transform: `translate(11 ${(MARGIN_TOP + bottom) / 2}) rotate(-90)` },
      yLabel,
    ),
    points.map((point) =>
      createElement(
        `circle.${point.className}`,
        { cx: scaleX(point.x), cy: scaleY(point.y), r: 4.5 },
        createElement(
          "title",
          null,
          `${point.name}: ${formatNumber(point.x)}, ${formatNumber(point.y)}`,
        ),
      ),
    ),
    points.map(renderLabel),
  );
}

function getPointClass(row) {
  if (row.negative_transfer.length) return "down";
  return Object.values(row.gains).every((gain) => gain > 0) ? "up" : "flat";
}

const renderFigure = (title, caption, ...content) =>
  createElement(
    "figure",
    null,
    createElement(
      "figcaption",
      null,
      createElement("b", null, title),
      createElement("span.under", null, caption),
    ),
    content,
  );
const hasPooledSource = (board) => ["multi-source", "generalization"].includes(board.setting);
const listDomains = (board) => [...new Set(board.directions.flat())];

function renderGainPlot(board, rows) {
  if (hasPooledSource(board)) return null;
  const domains = listDomains(board);
  const forwardDirections = board.directions.filter(
    ([source, target]) => domains.indexOf(source) < domains.indexOf(target),
  );
  const directionGroups = [
    forwardDirections.map(([source, target]) => `${source}->${target}`),
    forwardDirections.map(([source, target]) => `${target}->${source}`),
  ];
  const points = rows.map((row) => {
    const [x, y] = directionGroups.map((directions) =>
      computeMean(directions.map((direction) => row.gains[direction])),
    );
    return { name: row.method, x, y, className: getPointClass(row) };
  });
  const labels =
    forwardDirections.length === 1
      ? directionGroups.map(([direction]) => `gain, ${formatDirection(direction)}`)
      : ["mean gain, forward", "mean gain, reverse"];
  const axes = ["x", "y"].map((key) => createLinearAxis([0, ...points.map((point) => point[key])]));
  return renderFigure(
    "Forward against reverse",
    "Only the shaded corner helps both ways.",
    renderScatterPlot(points, ...axes, ...labels, true),
  );
}

function renderCostPlot(board, rows) {
  const points = rows.map((row) => ({
    name: row.method,
    x: row.seconds,
    y: row.score,
    className: getPointClass(row),
  }));
  const axes = [
    createCostAxis(points.map((point) => point.x)),
    createLinearAxis(points.map((point) => point.y)),
  ];
  return renderFigure(
    "Score against cost",
    "Times are from each submitter's own machine.",
    renderScatterPlot(points, ...axes, "time for one run", board.metric),
  );
}

function renderTransferMatrix(board, rows) {
  const container = createElement("div.matrix");
  const [sources, domains] = hasPooledSource(board)
    ? [[board.directions[0][0]], board.directions.map(([, target]) => target)]
    : [listDomains(board), listDomains(board)];
  const limit = Math.max(...rows.flatMap((row) => Object.values(row.gains).map(Math.abs)));
  const render = (row) =>
    setChildren(
      container,
      renderPlainTable(
        ["source ↓ target →", ...domains],
        sources.map((source) => [
          source,
          ...domains.map((target) => {
            const key = `${source}->${target}`;
            return renderHeatCell(row.gains[key], limit, [
              formatNumber(row.directions[key]),
              createElement("span.under", null, formatSigned(row.gains[key])),
            ]);
          }),
        ]),
      ),
    );
  const findRow = (name) => rows.find((row) => row.method === name) ?? rows[0];
  const selectedRow = findRow(urlState.get("matrix"));
  render(selectedRow);
  const menu = renderSelect(
    "matrix",
    "method",
    rows.map((row) => [row.method, row.method]),
    selectedRow.method,
    (name) => {
      urlState.set({ matrix: name });
      render(findRow(name));
    },
  );
  return renderFigure("Transfer matrix", "The score, coloured by its gain.", menu, container);
}

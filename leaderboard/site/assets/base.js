// Shared helpers: DOM construction, number formatting, data loading and the state in the URL.
// Strings are only ever inserted as text nodes, so submitted text cannot inject markup.
"use strict";

const PAGE = document.body.dataset;
const BASELINE = "source-only";
const SVG_TAGS = new Set(["svg", "line", "circle", "rect", "text", "title"]);

// `tag` is "name.class1.class2". An attribute "onEVENT" adds a listener, and "--NAME" sets a CSS
// custom property.
function createElement(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = SVG_TAGS.has(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  if (classes.length) node.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (key.startsWith("--")) node.style.setProperty(key, value);
    else if (value != null) node.setAttribute(key, value);
  }
  return setChildren(node, children);
}

// Replace the children of `node`. Nested arrays are flattened, and falsy values except 0 are dropped.
function setChildren(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

const formatNumber = (value, digits = 1) =>
  value == null ? "–" : (+value.toFixed(digits) || 0).toFixed(digits).replace("-", "−");
const formatSigned = (value) => (value >= 0.05 ? "+" : "") + formatNumber(value);
const computeMean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const sortUnique = (values) => [...new Set(values)].sort();
const formatDirection = (direction) => direction.replace("->", " → ");
const formatCount = (count, word) =>
  `${count.toLocaleString("en")} ${word}${count === 1 ? "" : "s"}`;
const formatDuration = (value) =>
  value == null
    ? "–"
    : value < 100
      ? `${formatNumber(value, value < 10 ? 1 : 0)} s`
      : value < 6000
        ? `${formatNumber(value / 60)} min`
        : `${formatNumber(value / 3600)} h`;

// The query parameters of the URL. Setting an empty value removes the parameter.
const urlState = {
  get: (key) => new URLSearchParams(location.search).get(key) ?? "",
  set(changes) {
    const url = new URL(location);
    for (const [key, value] of Object.entries(changes)) {
      if (value) url.searchParams.set(key, value);
      else url.searchParams.delete(key);
    }
    history.replaceState(null, "", url);
  },
};

const dataRequests = new Map();

// Load `data/NAME.js` once, and return a promise of its content.
function loadData(name) {
  if (!dataRequests.has(name)) {
    const request = {};
    request.promise = new Promise((resolve, reject) => {
      request.resolve = resolve;
      const onLoadError = () => reject(new Error(`data/${name}.js cannot be loaded.`));
      document.head.append(
        createElement("script", { src: `${PAGE.root}data/${name}.js`, onerror: onLoadError }),
      );
    });
    dataRequests.set(name, request);
  }
  return dataRequests.get(name).promise;
}

// Each data script calls this function with its content.
function receiveData(name, content) {
  dataRequests.get(name).resolve(content);
}

// Link to another page of the site, preserving the selected release.
function renderLink(path, ...content) {
  const query = urlState.get("release")
    ? `?release=${encodeURIComponent(urlState.get("release"))}`
    : "";
  return createElement("a", { href: `${PAGE.root}${path}.html${query}` }, content);
}

const renderChip = (text, variant, title) =>
  createElement(`span.chip${variant ? "." + variant : ""}`, { title }, text);
const renderMuted = (...content) => createElement("span.muted", null, content);
const renderMethodLink = (name) => renderLink(`methods/${name}`, name);
const renderBoardLink = ({ name, board }) =>
  renderLink(`boards/${name}`, board.task, " ", renderMuted(`v${board.version} ${board.track}`));
const renderSmallChip = () =>
  renderChip(
    "small",
    "warn",
    "Few samples and a short budget. Its scores are not comparable with those in papers",
  );

const renderBoardChips = (board) => [
  board.small && renderSmallChip(),
  board.simulated && renderChip("simulated shift", "warn"),
  board.inconclusive &&
    renderChip("inconclusive", "warn", "All entries tie, so it counts in no overall ranking"),
  board.access !== "open" &&
    renderChip(board.access, "", "Its data are extracts that outsiders cannot rebuild"),
];

function renderCommand(text) {
  return createElement("pre", { tabindex: 0 }, createElement("code", null, text));
}

// `options` is a list of [value, text] pairs.
function renderSelect(key, label, options, selectedValue, onSelect) {
  const items = options.map(([value, text]) =>
    createElement("option", { value, selected: value === selectedValue ? "" : null }, text),
  );
  const onchange = (event) => onSelect(event.target.value);
  return createElement(
    "label",
    null,
    label,
    createElement("select", { name: key, onchange }, items),
  );
}

const renderDefinitionList = (definitions) =>
  createElement(
    "dl",
    null,
    Object.entries(definitions).map(
      ([name, text]) => text && [createElement("dt", null, name), createElement("dd", null, text)],
    ),
  );

// Render a search box and one menu for each key of `facets`. `render` returns the content below them,
// and is called again whenever a filter changes.
function renderFilters(facets, render, placeholder = "Name or family") {
  const content = createElement("div", null, render());
  const setFilter = (key, value) => {
    urlState.set({ [key]: value });
    setChildren(content, render());
  };
  const searchInput = createElement("input", {
    type: "search",
    name: "q",
    value: urlState.get("q"),
    placeholder,
    oninput: (event) => setFilter("q", event.target.value),
  });
  const menus = Object.entries(facets).map(([key, values]) => {
    const facetValues = sortUnique([...values, urlState.get(key)].filter(Boolean));
    const options = [["", "all"], ...facetValues.map((value) => [value, value])];
    return renderSelect(key, key, options, urlState.get(key), (value) => setFilter(key, value));
  });
  return [
    createElement(
      "div.filters",
      { role: "search" },
      createElement("label.wide", null, "search", searchInput),
      menus,
    ),
    content,
  ];
}

// Return whether an item with these `facets` and searchable `names` matches the filters in the URL.
function matchesFilters(facets, ...names) {
  const text = names.join(" ").toLowerCase();
  const words = names.length ? urlState.get("q").toLowerCase().split(/\s+/) : [];
  const matchesFacet = ([key, value]) =>
    !urlState.get(key) || [value].flat().includes(urlState.get(key));
  return Object.entries(facets).every(matchesFacet) && words.every((word) => text.includes(word));
}

const getBoardFacets = ({ kind, setting, track }) => ({ kind, setting, track });
const collectFacets = (tables) =>
  Object.fromEntries(
    ["kind", "setting", "track"].map((key) => [key, tables.map((table) => table.board[key])]),
  );
const renderNoMatches = () => createElement("p.empty", null, "Nothing matches these filters.");

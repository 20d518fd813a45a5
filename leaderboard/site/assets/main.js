// The entry point: renders the header, and the current page for the selected release.
"use strict";

const PAGE_RENDERERS = {
  index: renderOverviewPage,
  board: renderBoardPage,
  methods: renderMethodsPage,
  method: renderMethodPage,
  quoted: renderQuotedPage,
  compare: renderComparePage,
};
const NAVIGATION_TITLES = {
  index: "Boards",
  methods: "Methods",
  quoted: "Quoted",
  compare: "Compare",
};

async function renderPage() {
  const catalog = await loadData("catalog");
  const release = urlState.get("release") || "latest";
  const options = catalog.releases.map(({ name, date }) => [
    name,
    name === "latest" ? name : `${name} (${date})`,
  ]);
  const section = { board: "index", method: "methods" }[PAGE.page] ?? PAGE.page;
  const links = Object.entries(NAVIGATION_TITLES).map(([page, title]) => renderLink(page, title));
  links[Object.keys(NAVIGATION_TITLES).indexOf(section)].setAttribute("aria-current", "page");
  const releaseMenu = renderSelect("release", "release", options, release, async (name) => {
    urlState.set({ release: name === "latest" ? "" : name });
    await refreshPage();
    document.querySelector("select[name=release]").focus();
  });
  const brand = renderLink(
    "index",
    createElement("img", { src: `${PAGE.root}assets/icon.svg`, alt: "" }),
    "geoshift",
  );
  setChildren(
    document.querySelector("header"),
    createElement("div.brand", null, brand),
    createElement("nav", null, links),
    releaseMenu,
  );
  if (!options.some(([name]) => name === release))
    throw new Error(`There is no release ${release}.`);
  return PAGE_RENDERERS[PAGE.page]({ catalog, release, data: await loadData(release) });
}

async function refreshPage() {
  const main = document.querySelector("main");
  main.setAttribute("aria-busy", true);
  setChildren(
    main,
    await renderPage().catch((error) => createElement("p.empty", { role: "alert" }, error.message)),
  );
  main.setAttribute("aria-busy", false);
}

refreshPage();

// The page that lists the differences between two releases.
"use strict";

async function renderComparePage({ catalog }) {
  const names = catalog.releases.map(({ name }) => name);
  const heading = createElement("h1", null, "Compare releases");
  if (names.length < 2)
    return [heading, createElement("p.empty", null, "There is no release to compare with yet.")];
  const getSelectedRelease = (key) =>
    names.includes(urlState.get(key)) ? urlState.get(key) : names[key === "from" ? 1 : 0];
  const content = createElement("div");
  const render = async () => {
    await Promise.all(["from", "to"].map((key) => loadData(getSelectedRelease(key))));
    // Read the selection again, because a menu may have changed while the data loaded.
    const [before, after] = await Promise.all(
      ["from", "to"].map((key) => loadData(getSelectedRelease(key))),
    );
    const boards = sortUnique([...before.tables, ...after.tables].map(({ name }) => name));
    const sections = boards.map((name) => renderBoardChanges(name, before, after)).filter(Boolean);
    setChildren(
      content,
      sections.length ? sections : createElement("p.empty", null, "No entry or rank differs."),
    );
  };
  const menus = ["from", "to"].map((key) =>
    renderSelect(
      key,
      key,
      names.map((name) => [name, name]),
      getSelectedRelease(key),
      (name) => {
        urlState.set({ [key]: name });
        render();
      },
    ),
  );
  await render();
  return [heading, createElement("div.filters", null, menus), content];
}

function renderBoardChanges(name, ...releases) {
  const tables = releases.map((release) => release.tables.find((table) => table.name === name));
  const [before, after] = tables.map(
    (table) => new Map(table?.rows.map((row) => [row.entry, row])),
  );
  const rows = [...new Set([...after.keys(), ...before.keys()])]
    .map((entry) => {
      const [previousRow, currentRow] = [before.get(entry), after.get(entry)];
      return {
        ...(currentRow ?? previousRow),
        was: previousRow?.rank,
        now: currentRow?.rank,
        change: describeChange(previousRow, currentRow),
      };
    })
    .filter((row) => row.change);
  const createRankColumn = (key, title) => ({
    ...createNumberColumn(key, title, null, 0),
    ascending: true,
  });
  const columns = [
    METHOD_COLUMN,
    SCORE_COLUMN,
    createRankColumn("was", "Rank before"),
    createRankColumn("now", "Rank after"),
    { key: "change", title: "Change", isText: true, getValue: (row) => row.change },
  ];
  return (
    rows.length > 0 &&
    createElement(
      "section",
      null,
      createElement("h3", null, renderBoardLink(tables[1] ?? tables[0])),
      renderTable(name, columns, rows),
    )
  );
}

function describeChange(previousRow, currentRow) {
  if (!previousRow || !currentRow) return previousRow ? "absent" : "new";
  const rankChange =
    previousRow.rank === currentRow.rank
      ? ""
      : !currentRow.rank
        ? currentRow.unranked.join("; ")
        : !previousRow.rank
          ? "ranked"
          : `${currentRow.rank < previousRow.rank ? "up" : "down"} ${Math.abs(currentRow.rank - previousRow.rank)}`;
  return [rankChange, previousRow.evidence !== currentRow.evidence && currentRow.evidence]
    .filter(Boolean)
    .join("; ");
}

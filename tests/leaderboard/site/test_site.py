"""Browser tests of the site, built from synthetic results."""

import re
import shlex
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from published_results import (
    create_empty_checkout,
    get_code_fields,
    make_board_records,
    publish_records,
)
from selenium.webdriver import ActionChains, Keys

import geoshift
from geoshift import GeoshiftError

MARKUP = "</script><img src=x onerror=document.title='hit'>'; touch hit; $(id)"
BOARD_PAGE, REVERSE_DIRECTION = "boards/mstar-small-v1.frozen.html", "15-degrees->17-degrees"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = create_empty_checkout(tmp_path_factory.mktemp("site") / "clone")
    for task in "mstar-small", "coffee":
        publish_records(
            root,
            [
                *make_board_records("source-only", 50, 40, task=task),
                *make_board_records("dann", 80, 30, task=task),
            ],
        )
    publish_records(
        root,
        make_board_records("source-only", 50, track="finetune")
        + make_board_records("rhm", 60, track="finetune"),
    )
    [tent_file] = publish_records(root, make_board_records("tent", 52, 42))
    geoshift.release("0.1", root)
    geoshift.retract(tent_file, MARKUP, root)
    tuned_method = {
        "options": get_code_fields("cbst")["options"] | {"=note": MARKUP},
        "changed": ["=note"],
    }
    publish_records(root, make_board_records("cbst", 66, 60, method=tuned_method), MARKUP, MARKUP)
    publish_records(
        root,
        make_board_records("mcc", 67, 60, cause="no optimum")
        + make_board_records("target-only", 95, 90),
    )
    return geoshift.build_site(root / "site", root).parent


def test_a_board_shows_both_directions_ties_and_flags(site, browser):
    browser.open_page(site / BOARD_PAGE)
    rows = browser.read_rows("ranked")
    assert list(rows) == ["mcc", "cbst", "dann", "source-only"]
    assert rows["cbst"]["rank"] == "2≈1"
    assert rows["mcc"]["evidence"].endswith("6 incidents")  # solver warnings
    cells = [
        rows["dann"][key]
        for key in ("17-degrees->15-degrees", REVERSE_DIRECTION, "worst", "gap_closed")
    ]
    assert cells == ["80.0 ± 0.0", "▼ 30.0 ± 0.0", "30.0", "21"]
    assert rows["dann"]["gain"].startswith("+10.0[+")
    assert browser.read_rows("unranked")["target-only"]["reason"] == "uses target labels"
    assert len(browser.find_elements("svg.plot circle")) == 8
    browser.select_option("matrix", "dann")
    assert browser.wait_for_element(".matrix").text.split()[-6:] == [
        *["80.0", "+30.0", "15-degrees", "30.0", "\N{MINUS SIGN}10.0", "\N{EN DASH}"]
    ]


def test_sort_order_is_stored_in_the_url(site, browser):
    browser.open_page(site / BOARD_PAGE)
    browser.wait_for_element(f'#ranked th[data-key="{REVERSE_DIRECTION}"] button').click()
    assert list(browser.read_rows("ranked")) == ["mcc", "cbst", "source-only", "dann"]
    browser.wait_for_element(f'#ranked th[data-key="{REVERSE_DIRECTION}"] button').click()
    browser.open_page(browser.driver.current_url)
    assert list(browser.read_rows("ranked"))[:2] == ["dann", "source-only"]
    assert (
        browser.wait_for_element("th[aria-sort=ascending]").get_attribute("data-key")
        == REVERSE_DIRECTION
    )


def test_search_and_filters_are_stored_in_the_url(site, browser):
    browser.open_page(site / BOARD_PAGE)
    browser.select_option("family", "adversarial")
    assert list(browser.read_rows("ranked")) == ["mcc", "dann"]
    browser.wait_for_element("[name=q]").send_keys("DAN")
    browser.open_page(browser.driver.current_url)
    assert {name: row["rank"] for name, row in browser.read_rows("ranked").items()} == {"dann": "3"}

    browser.open_page(site / "index.html")
    assert list(browser.read_rows("classification-closed-frozen")) == ["dann", "source-only"]
    browser.select_option("track", "finetune")
    browser.select_option("setting", "closed")
    browser.open_page(browser.driver.current_url)
    assert browser.read_rows("classification-closed-frozen") == {}
    assert [row["method"] for row in browser.read_rows("boards", "board").values()] == ["rhm"]
    browser.select_option("kind", "detection")
    assert browser.read_rows("boards", "board") == {}
    assert [card.text.split()[0] for card in browser.find_elements(".cards li")] == [
        *["dota-dior", "ships", "ships-small"]
    ]


@pytest.mark.parametrize(
    ("format", "suffix"), [("csv", "csv"), ("markdown", "md"), ("latex", "tex"), ("json", "json")]
)
def test_export_matches_the_command_output(format, suffix, site, browser):
    browser.open_page(site / BOARD_PAGE)
    browser.wait_for_element(f"button[name={format}]").click()
    file = browser.download_directory / f"mstar-small-v1.frozen.{suffix}"
    tables = geoshift.load_tables(task="mstar-small", checkout=site.parent)
    expected = geoshift.render([table for table in tables if table.board.track == "frozen"], format)
    assert browser.wait_until(lambda: file.exists() and file.read_text("utf-8")) == expected


def test_selected_release_persists_across_pages(site, browser):
    browser.open_page(site / BOARD_PAGE)
    browser.select_option("release", "0.1")
    assert list(browser.read_rows("ranked")) == ["dann", "tent", "source-only"]
    browser.follow_link("tent")
    assert browser.read_rows("ranked", "board")["mstar-small"]["rank"] == "2 of 3"
    browser.select_option("release", "latest")
    assert "retracted" in browser.read_rows("unranked", "board")["mstar-small"]["reason"]
    browser.open_page(site / BOARD_PAGE, "release=../../other")
    assert browser.read_main_text() == "There is no release ../../other."


def test_two_releases_are_compared(site, browser):
    def read_changes():
        return {
            name: row["change"] for name, row in browser.read_rows("mstar-small-v1.frozen").items()
        }

    browser.open_page(site / "compare.html")
    assert read_changes().items() >= {("mcc", "new"), ("dann", "down 2")}
    assert read_changes()["tent"] == f"retracted: {MARKUP}"
    assert "coffee" not in browser.read_main_text()
    browser.select_option("to", "0.1")
    assert browser.wait_until(lambda: "No entry or rank differs" in browser.read_main_text())


def test_submitted_text_is_escaped(site, browser):
    browser.open_page(site / BOARD_PAGE)
    browser.find_elements("#ranked button.more")[1].click()
    assert browser.wait_for_element(".inset dl").text.count(MARKUP) == 2
    assert shlex.split(browser.wait_for_element(".inset pre").text)[-2:] == [
        "--set",
        f"=note={MARKUP}",
    ]
    assert (browser.find_elements("main img"), "hit" in browser.driver.title) == ([], False)


def test_per_class_scores_open_by_keyboard(site, browser):
    browser.open_page(site / BOARD_PAGE)
    for _ in range(40):
        ActionChains(browser.driver).send_keys(Keys.TAB).perform()
        if browser.driver.switch_to.active_element.text == "details":
            break
    ActionChains(browser.driver).send_keys(Keys.ENTER).perform()
    assert "zsu_23_4 60.0 60.0" in browser.wait_for_element(".inset table").text


def test_empty_board_shows_instructions_and_quoted_scores(site, browser):
    browser.open_page(site / "boards" / "potsdam-rgb-vaihingen-v2.finetune.html")
    assert "geoshift data fetch potsdam-rgb-vaihingen" in browser.wait_for_element(".first").text
    rows = browser.read_rows("quoted-0")
    assert ["one way" in rows[name]["method"] for name in ("CLAN", "FCAN")] == [False, True]


PAGE_NAMES = "index", "methods", "quoted", "compare", "methods/cbst", "boards/coffee-v1.frozen"


@pytest.mark.parametrize("page", [*PAGE_NAMES, BOARD_PAGE.removesuffix(".html")])
def test_page_fits_a_narrow_viewport_in_dark_mode(page, site, browser):
    browser.emulate_device(360, "dark")
    browser.open_page(site / f"{page}.html")
    script = "const root = document.documentElement; return root.scrollWidth - root.clientWidth"
    assert (browser.driver.execute_script(script), browser.find_elements("[role=alert]")) == (0, [])
    assert (
        browser.wait_for_element("body").value_of_css_property("background-color")
        == "rgba(15, 21, 20, 1)"
    )


def test_site_works_under_a_subpath_without_external_hosts(site, browser):
    handler = partial(SimpleHTTPRequestHandler, directory=site.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        browser.open_page(f"http://127.0.0.1:{server.server_port}/site/")
        browser.follow_link("coffee")
        assert list(browser.read_rows("ranked")) == ["dann", "source-only"]
        server.shutdown()
    texts = [file.read_text("utf-8") for file in [*site.glob("assets/*"), *site.glob("*.html")]]
    assert set(re.findall(r"https?://[\w.]+", "".join(texts))) == {"http://www.w3.org"}


def test_build_overwrites_only_site_files(site, tmp_path):
    (notes_file := tmp_path / "out" / "data" / "notes.txt").parent.mkdir(parents=True)
    notes_file.write_text("mine")
    with pytest.raises(GeoshiftError, match="holds other files"):
        geoshift.build_site(tmp_path / "out", site.parent)
    assert notes_file.exists()
    (site / "CNAME").touch()
    (site / "boards" / "stale.html").touch()
    geoshift.build_site(site, site.parent)
    assert ((site / "CNAME").exists(), (site / "boards" / "stale.html").exists()) == (True, False)

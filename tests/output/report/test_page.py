import csv
import io
import json
from pathlib import Path
from urllib.parse import quote

import pytest

from stream_som import Segmenter
from stream_som.backtest.replay import Replay
from stream_som.logs.lines import LineCutter
from stream_som.output.report.table import summary_text
from tests.output.browser import opened
from tests.support import as_bytes, site_lines

MARKUP = "<img src=x onerror=alert(1)>'\x9b"
PERSIAN = "ورزش\u200cگری"


def replay(lines, folder, settings=None):
    blocks = LineCutter().feed(as_bytes(lines))
    return Replay(Segmenter(settings), scored=True).run(blocks, [], folder)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A replay on a large map, with markup, a formula and Persian in its names."""
    folder, text = tmp_path_factory.mktemp("replay"), "\n".join(site_lines(20_000, pages_only=True))
    for old, new in (("football", MARKUP), ("recipes", PERSIAN)):
        text = text.replace(f"/{old}/", f"/{quote(new)}/")
    settings = {"map.rows": 20, "map.cols": 30, "goals.<b>": "/checkout"}
    replay(text.split("\n"), folder, settings | {"segments.labels./markets": "=1+1"})
    return folder


@pytest.fixture(scope="module")
def summary(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.fixture(scope="module")
def page(folder, need):
    with opened(need("chromium"), (folder / "report.html").as_uri()) as page:
        yield page


def test_it_opens_with_findings_and_ends_with_diagnostics(page, summary):
    headings = page.locator("h2").all_inner_texts()
    assert (headings[0], headings[-1]) == ("What was found", "Behind the figures")
    assert "March 2026" in page.locator("header").inner_text()
    for entry in summary["segments"]:
        card, goal = page.locator(f"#audience-{entry['id']}").inner_text(), entry["goals"]["<b>"]
        assert f"{entry['visitors']:,} visitor" in card
        assert f"{goal['converted']:,} of {goal['of_visitors']:,} visitor" in card


def test_text_from_the_log_stays_text(page, folder, summary):
    assert MARKUP[:-1] in page.locator("#audiences").inner_text()
    assert page.locator("img").count() == 0
    persian = page.locator("article bdi", has_text=PERSIAN).first
    assert persian.evaluate("name => getComputedStyle(name).unicodeBidi") == "isolate"
    cells = [cell for row in csv.reader((folder / "segments.csv").open()) for cell in row]
    assert "'=1+1" in cells
    assert not any(cell.startswith("=") for cell in cells)
    assert "\x9b" not in summary_text(summary)
    assert PERSIAN in summary_text(summary)


def test_the_map_is_explored_by_mouse_and_by_keyboard(page, summary):
    chosen = page.locator("#chosen")
    page.click("[data-cell='31']")
    owner = next(entry for entry in summary["segments"] if 31 in entry["cells"])
    assert "Cell 31 (row 1, column 1) holds" in chosen.inner_text()
    assert chosen.locator(".badge").inner_text() == str(owner["id"])
    for key in ("ArrowUp", "ArrowUp", "ArrowRight"):
        page.keyboard.press(key)
    assert "Cell 2 (row 0, column 2)" in chosen.inner_text()
    page.focus(f"#choose-{owner['id']}")
    page.keyboard.press("Enter")
    assert f"{owner['visitors']:,} visitor" in chosen.inner_text()
    assert page.locator("#sheet .area:not(.faded)").get_attribute("data-area") == str(owner["id"])
    cells = json.loads(page.locator(".explorer").get_attribute("data-cells"))
    assert sum(cells["visitors"]) == sum(entry["visitors"] for entry in summary["segments"])


def test_an_update_in_place_keeps_the_readers_choice(page, folder):
    page.click("[data-cell='77']")
    newer = (folder / "report.html").read_text().replace("What was found", "Newer findings")
    page.evaluate("html => showReport(html)", newer)
    assert "Cell 77" in page.locator("#chosen").inner_text()
    assert page.evaluate("document.activeElement.id") == "sheet"
    assert page.locator("h2").first.inner_text() == "Newer findings"
    page.evaluate("html => showReport(html)", (folder / "report.html").read_text())


def test_the_table_downloads_as_csv_that_excel_reads(page, summary):
    with page.expect_download() as download:
        page.click("text=Download as CSV")
    data = Path(download.value.path()).read_bytes()
    assert data.startswith(b"\xef\xbb\xbf")
    rows = list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"))))
    assert [int(row["visitors"]) for row in rows] == [s["visitors"] for s in summary["segments"]]
    assert any(PERSIAN in row["name"] + row["top_sections"] for row in rows)


def test_it_fits_a_phone_and_follows_dark_mode_but_not_in_print(page):
    def brightness():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0])

    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    page.emulate_media(color_scheme="dark")
    assert brightness() < 40
    page.emulate_media(media="print")
    assert brightness() == 255
    page.emulate_media(media="screen", color_scheme="light")
    page.set_viewport_size({"width": 1200, "height": 800})


@pytest.mark.parametrize("lines", [1, 3, 600])
def test_a_thin_log_is_told_how_much_more_it_needs(tmp_path, lines):
    summary = replay(site_lines(600)[1 : lines + 1], tmp_path)
    missing = summary["warm_up"]["needed"] - summary["page_views"]
    report = (tmp_path / "report.html").read_text()
    assert f"More data is needed: {missing:,} more page views" in report

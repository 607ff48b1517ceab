import csv

import pytest

from tests.output.browser import opened
from tests.support import run, site_lines, write_log

MARKUP = "%3Cimg%20src=x%20onerror=alert(1)%3E$^$%C2%9B"


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replay")
    lines = [
        text.replace("/football/", f"/{MARKUP}/") for text in site_lines(30_000, pages_only=True)
    ]
    options = ["--set", "sections.rules./markets==1+1", "--set", "goals.<b>=/checkout"]
    printed = run("replay", write_log(folder / "a.log", lines), "--out", folder, *options).stdout
    return folder, printed


@pytest.mark.parametrize("width", [360, 1200])
def test_the_report_in_a_browser(replayed, need, width):
    with opened(need("chromium"), (replayed[0] / "report.html").as_uri(), width) as page:
        headings = [
            "The map",
            "Component planes",
            "The map over time",
            "Scores",
            "After one page",
            "Kept and skipped",
        ]
        assert page.locator("h2").all_inner_texts() == headings
        assert page.locator("article").count() >= 9
        assert (
            "<img src=x onerror=alert(1)>"
            in page.locator("article", has_text="/tennis").first.inner_text()
        )
        assert page.locator("article img").count() == 0


@pytest.mark.parametrize("lines", [1, 3, 600])
def test_a_thin_report(tmp_path, need, lines):
    run("replay", write_log(tmp_path / "a.log", site_lines(600)[1 : lines + 1]), "--out", tmp_path)
    with opened(need("chromium"), (tmp_path / "report.html").as_uri()) as page:
        assert "The data are thin" in page.locator(".note").last.inner_text()


def test_text_stays_text_in_the_csv_and_the_terminal(replayed):
    folder, printed = replayed
    with (folder / "segments.csv").open() as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert any(cell.startswith("'=1+1") for cell in cells)
    assert not any(cell.startswith("=") for cell in cells)
    assert "\\x9b" in printed
    assert "\x9b" not in printed

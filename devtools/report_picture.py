"""Makes the picture for the docs: a report's opening, beside its map and its first audiences.

python -m devtools.report_picture out/report.html docs/report.png
"""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

WIDTH, MARGIN = 900, 25

# The busiest cell that is in an audience and has pages to list.
CHOOSE_A_CELL = """() => {
  const map = JSON.parse(document.querySelector(".explorer").dataset.cells);
  const worth = map.visitors.map((n, cell) => map.segments[cell] && map.leading[cell][2] ? n : 0);
  document.querySelector(`[data-cell="${worth.indexOf(Math.max(...worth))}"]`)
    .dispatchEvent(new MouseEvent("click", { bubbles: true }));
  document.querySelector(".legend").remove();
}"""


def picture(report: Path) -> Image.Image:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": WIDTH})
        page.goto(report.resolve().as_uri())
        page.evaluate(CHOOSE_A_CELL)
        height = page.evaluate("document.querySelector('#changes').offsetTop") - MARGIN
        top = {"x": 0, "y": 0, "width": WIDTH, "height": height}
        shots = [page.screenshot(full_page=True, clip=top)]
        shots += [page.locator(part).screenshot() for part in ("#map", ".cards")]
    opening, sheet, cards = (Image.open(io.BytesIO(shot)) for shot in shots)
    whole = Image.new("RGB", (2 * WIDTH + MARGIN, height), "white")
    whole.paste(opening)
    whole.paste(sheet, (WIDTH + MARGIN, MARGIN))
    whole.paste(cards, (WIDTH + MARGIN, sheet.height + 2 * MARGIN))
    return whole.quantize(dither=Image.Dither.NONE)


if __name__ == "__main__":
    picture(Path(sys.argv[1])).save(sys.argv[2], optimize=True)

from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def opened(chromium, url, width=1200, **options):
    """A page that logged no error, and asked for nothing but itself."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": width, "height": 800}, **options
        )
        noise, requests = [], []
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", noise.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        yield page
        assert noise == []
        assert [asked for asked in requests if not asked.startswith("data:")] == [url]

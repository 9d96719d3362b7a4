"""A real browser, which the tests of a page share."""

import shutil

import pytest

DESKTOP = {"width": 1300, "height": 850}


@pytest.fixture(scope="module")
def browser():
    """It closes after each file, since Playwright holds the thread's event loop while it is open."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
        yield driver.chromium.launch(executable_path=chromium, args=flags).new_context(viewport=DESKTOP)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens HTML from a file. The test fails on any console message, error, dialog or other request."""
    page = browser.new_page()
    page.set_default_timeout(20_000)
    file = tmp_path / "page.html"
    events = []
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(event))
    page.on(
        "request", lambda request: request.url.partition("#")[0] == file.as_uri() or events.append(request)
    )

    def go(html, link="", width=DESKTOP["width"]):
        file.write_text(html, "utf-8")
        page.set_viewport_size(DESKTOP | {"width": width})
        page.goto("about:blank")
        page.goto(file.as_uri() + link)
        return page

    yield go
    page.close()
    assert not events

"""A real browser for the tests of pages. Import the fixtures `browser` and `visit` into the test's module."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
LAPTOP, TABLET = {"width": 1366, "height": 768}, {"width": 768, "height": 1024}


def launch(playwright):
    path = shutil.which("chromium")
    assert path, "The tests of pages need `chromium` on the PATH."
    return playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page asks for anything else, opens a dialog or reports an error."""
    context, faults = browser.new_context(offline=True), []

    def open_file(path, size=LAPTOP):
        page = context.new_page()
        page.set_viewport_size(size)
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        return page

    yield open_file
    context.close()
    assert not faults


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")

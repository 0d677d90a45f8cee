"""The system's Chromium, driven by Playwright and kept off the network."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

HOW_TO_GET = "Chromium is not on PATH. On Debian or Ubuntu: apt-get install chromium"
TIMEOUT_MS = 30_000

# The headless shell opens a profile in under half the time, and every test opens one.
_PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def chromium_path():
    return next(filter(None, map(shutil.which, _PROGRAMS)), None)


@contextmanager
def chromium():
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=_QUIET)
        yield browser
        browser.close()


@contextmanager
def watched_page(browser, **options):
    """Open a page in a new profile, and fail the test on a script error or a CSP violation.

    Chromium also logs each 4xx or 5xx response as an error. That is ignored for a page or a form,
    where the product may refuse on purpose. For a file or a poll it fails the test, unless the
    test removes it from `page.errors`.
    """
    context = browser.new_context(**{"timezone_id": "UTC", **options})
    context.set_default_timeout(TIMEOUT_MS)
    page, opened = context.new_page(), set()
    page.errors = []

    def note_request(request):
        if request.is_navigation_request():
            opened.add(request.url)

    def note_message(message):
        is_refusal = "responded with a status" in message.text and message.location["url"] in opened
        if message.type == "error" and not is_refusal:
            page.errors.append(f"{message.text} ({message.location['url']})")

    page.on("request", note_request)
    page.on("console", note_message)
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    try:
        yield page
        errors = list(page.errors)
    finally:
        context.close()
    assert not errors, errors

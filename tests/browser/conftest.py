import pytest

from tests.support.browser import HOW_TO_GET, chromium, chromium_path, watched_page


# Not session-scoped: Playwright keeps an event loop on this thread, which disturbs other tests.
@pytest.fixture(scope="module")
def browser():
    if not chromium_path():
        pytest.skip(HOW_TO_GET)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with watched_page(browser) as page:
        yield page

from pathlib import Path

import slotwise.web
from slotwise.web.app import create_pages
from slotwise.web.once import CHANGES_NOTHING
from tests.access.test_routes import declared
from tests.browser.forms import FORMS


def test_every_route_that_takes_a_form_has_a_row_in_the_table():
    routes = (it.split() for it in declared(create_pages(backend=None).routes))
    posted = {path for method, path in routes if method not in ("GET", "HEAD")}
    listed = {form.route for form in FORMS}
    assert posted == listed | set(CHANGES_NOTHING), "Add the form to tests/browser/forms.py."


def test_every_form_that_posts_is_made_by_the_one_macro():
    templates = (Path(slotwise.web.__file__).parent / "templates").rglob("*.html")
    by_hand = {it.name for it in templates if 'method="post"' in it.read_text().lower()}
    assert by_hand == {"macros.html"}, "Use ui.form."

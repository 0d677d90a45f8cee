import tableauserverclient as tsc

from slotwise.standin import StandIn
from slotwise.standin.views import ViewExport
from tests.standin.official_client import sign_in


def test_tableaus_own_client_lists_and_exports_views_and_meets_the_cache():
    with StandIn() as tableau:
        workbook = tableau.default_site.add_workbook("Finance/Board")
        tableau.view_catalog.add_view(workbook, "Overview")
        server = sign_in(tableau)
        item = server.workbooks.get_by_id(workbook.id)
        server.workbooks.populate_views(item)
        view = server.views.get_by_id(item.views[0].id)
        assert (view.name, view.workbook_id) == ("Overview", workbook.id)

        def image(**options):
            server.views.populate_image(view, tsc.ImageRequestOptions(**options).vf("A", r"b\,c,d"))
            return ViewExport.read(view.image)

        assert image() == ViewExport(["Overview"], "admin", 0, {"A": ["b,c", "d"]}, {})
        tableau.submit(workbook)
        tableau.view_catalog.minute_s = 10.0
        cache = tableau.view_catalog.cache
        cache.update({key: (at - 11, export) for key, (at, export) in cache.items()})
        assert (image().refreshes, image(maxage=1).refreshes) == (0, 1)

"""A server with no Tableau must not spend memory on the HTTP client."""

import subprocess
import sys


def test_what_the_services_import_does_not_load_httpx() -> None:
    program = (
        "import sys, slotwise.tableau.doctor, slotwise.handover.importer; "
        "print('httpx' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"

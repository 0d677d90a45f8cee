"""A server with no Tableau must not spend memory on the HTTP client."""

import subprocess
import sys


def test_the_server_starts_without_loading_httpx():
    program = "import sys, slotwise.server.main; print('httpx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"

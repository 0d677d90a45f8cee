"""A server must not spend memory on the large libraries that it may never need."""

import subprocess
import sys


def test_the_server_starts_without_loading_httpx_or_cryptography():
    program = "import sys, slotwise.server.main; print({'httpx', 'cryptography'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"

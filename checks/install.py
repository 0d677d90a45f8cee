"""Installs Slotwise from a wheel and from a git URL, outside the checkout, and uses each.

Usage: python checks/install.py
"""

import os
import signal
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith(("SLOTWISE_", "PYTHON"))}


def process_options(folder: Path) -> dict[str, Any]:
    environment = ENVIRONMENT | {"SLOTWISE_HOME": str(folder / "home")}
    return {"cwd": folder, "env": environment, "stdout": subprocess.PIPE, "text": True}


def run(*command: object, folder: Path) -> None:
    subprocess.run(list(map(str, command)), check=True, timeout=900, **process_options(folder))


@contextmanager
def serving(*command: object, folder: Path) -> Iterator[str]:
    """Run a server for the length of the block, and yield the sign-in link that it prints."""
    with subprocess.Popen(list(map(str, command)), **process_options(folder)) as server:
        try:
            assert server.stdout
            yield next(line for line in server.stdout if line.startswith("http")).strip()
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0


def use(slotwise: Path, folder: Path) -> None:
    browser = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )
    run(slotwise, "init", folder=folder)
    with serving(slotwise, "serve", "slotwise.yaml", "--port", 0, folder=folder) as link:
        assert b"<form" in browser.open(link, timeout=60).read()
        run(slotwise, "run", "default/hello", "--wait", folder=folder)
    with serving(slotwise, "demo", folder=folder) as link:
        assert b"This is a demo" in browser.open(link, timeout=60).read()
        assert browser.open(link.split("/sign-in")[0] + "/static/slotwise.css", timeout=60).read()
    history = ROOT / "examples" / "history.csv"
    run(slotwise, "replay", history, "--slots", 8, "--html", "report.html", folder=folder)
    assert "<svg" in (folder / "report.html").read_text("utf-8")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="slotwise-install-") as scratch:
        top = Path(scratch)
        run(sys.executable, "-m", "venv", "venv", folder=top)
        pip, slotwise = top / "venv/bin/pip", top / "venv/bin/slotwise"
        run(pip, "wheel", "--quiet", "--no-deps", ROOT, folder=top)
        [wheel] = top.glob("*.whl")
        for name, source in (("wheel", wheel), ("git", f"git+{ROOT.as_uri()}")):
            run(pip, "install", "--quiet", "-c", ROOT / "constraints.txt", source, folder=top)
            (top / name).mkdir()
            use(slotwise, top / name)
            run(pip, "uninstall", "--quiet", "--yes", "slotwise", folder=top)
            print(f"Installed from the {name}: init, serve, run, demo and replay work.")


if __name__ == "__main__":
    main()

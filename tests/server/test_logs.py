import json
import logging
import sys

import pytest

from slotwise.server.logs import JsonLines, TextLines

FORGED = "x\n2027-01-04T00:00:00.000Z INFO Run 1 ended\r\x1b[2K\u2028\x85\u202e\udc80 é"


@pytest.fixture
def record():
    try:
        raise ValueError(FORGED)
    except ValueError:
        return logging.LogRecord("slotwise", logging.ERROR, "", 0, "%s", (FORGED,), sys.exc_info())


def test_a_json_line_keeps_any_text_whole_on_one_line(record):
    record.fields = {"run": 7}
    [line] = JsonLines("a").format(record).splitlines()
    read = json.loads(line)
    assert (read["message"], read["level"], read["node"], read["run"]) == (FORGED, "error", "a", 7)
    assert "ValueError" in read["exception"]


def test_text_can_neither_begin_a_line_nor_control_the_terminal(record):
    first, *rest = TextLines().format(record).split("\n")
    assert first.endswith("Z ERROR x")
    assert all(line.startswith("  | ") and line.isprintable() for line in rest)
    assert any(line.endswith("\\u202e\\udc80 é") for line in rest)

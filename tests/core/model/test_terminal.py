import pytest
from hypothesis import given
from hypothesis import strategies as st

from slotwise.core.model.terminal import EscapeStripper, without_escapes, without_overwritten


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("\x1b[1;38:5:196mé\x1b(B\x1b[m \x9b0m[1m", "é [1m"),
        ("\x1b]0;title\x07\x1b]8;;https://x.example\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("\x1b[?25l\x1b[2J\x1b7a\x1b8\x07\tb\x1b", "a\tb"),
        ("\x1b]never ended\nnext", "never ended\nnext"),
        ("10%\r50%\r100%\ndone\r\nlast\r", "100%\ndone\r\nlast\r"),
        ("wait\x1b[2K\x1b[1Gready", "ready"),
        ("a\x1b[3\n[9 bytes of output cut]\n;31mb", "a\n[9 bytes of output cut]\nb"),
        ("\n[9 bytes of output cut]\nmore", "\n[9 bytes of output cut]\nmore"),
    ],
)
def test_output_reads_as_it_would_in_a_terminal(printed, shown):
    assert without_overwritten(without_escapes(printed)) == shown


@given(
    st.lists(
        st.sampled_from([*(bytes([it]) for it in b"\x1b\x1b[]\\1;mG(\x07\na"), b"\xc2", b"\x9b"])
    )
)
def test_the_result_is_the_same_however_the_stream_is_split(parts):
    stripper = EscapeStripper()
    split = b"".join(map(stripper.feed, parts)) + stripper.feed(b"", final=True)
    assert split == EscapeStripper().feed(b"".join(parts), final=True)
    assert b"\x1b" not in split

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slotwise.executors.local.output import HEAD_BYTES, TAIL_BYTES, OutputBuffer, SecretMatcher


def captured(chunks, secrets=()):
    output = OutputBuffer(secrets)
    for chunk in chunks:
        output.feed(chunk)
    output.feed(b"", final=True)
    return output.text()


@given(
    st.lists(st.text("ab", max_size=12).map(str.encode)),
    st.lists(st.text("ab", min_size=1, max_size=5), max_size=3),
    st.lists(st.tuples(st.integers(0, 20), st.integers(5, 25)), max_size=3),
    st.sampled_from([0, 100]),
)
def test_masking_hides_exactly_the_secrets_however_the_stream_is_split(
    chunks, short, excerpts, unprinted
):
    whole = b"".join(chunks).decode()
    secrets = [*short, *(whole[start : start + size] for start, size in excerpts)]
    secrets += [f"unprinted-{number}" for number in range(unprinted)]
    hidden = {
        start + offset
        for secret in secrets
        for start in range(len(whole))
        if whole.startswith(secret, start)
        for offset in range(len(secret))
    }
    text = captured(chunks, secrets)
    assert text == captured([whole.encode()], secrets)
    assert text.replace("*", "") == "".join(c for i, c in enumerate(whole) if i not in hidden)


@pytest.mark.parametrize("size", [6, 7, 8, 9, 40])
def test_a_secret_is_found_wherever_it_lies_among_thousands(size):
    secrets = [f"{number:x>{size}}" for number in range(1000, 3000)]
    output = OutputBuffer([], SecretMatcher(secrets))
    for indent in range(1, 9):
        output.feed(f"{' ' * indent}{secrets[indent * 99]}".encode())
    assert output.text().split() == ["***"] * 8


def test_a_secret_is_masked_before_either_cut():
    secret = b"QRSTUVWXYZ"
    stream = b"." * (HEAD_BYTES - 5) + secret + b"." * 999 + secret + b"." * (TAIL_BYTES - 5)
    text = captured([stream], [secret.decode()])
    assert text.count("***") == 2
    assert "output cut" in text
    assert not set(text) & set(secret.decode())


def test_live_output_holds_back_only_what_may_become_a_secret():
    output = OutputBuffer(["hunter2"])
    output.feed(b"the word is hunt")
    assert output.text() == "the word is "
    output.feed(b"ing\n")
    assert output.text() == "the word is hunting\n"


def test_the_lines_of_a_secret_are_masked_when_printed_apart():
    key = '{\n  "key": "0123456789"\n}\n'
    assert captured([b'> {\r\n>   "key": "0123456789"\r\n> }'], [key]) == "> {\r\n>   ***\r\n> }"


@pytest.mark.parametrize(
    "printed", [b"hun\x1b[1;31mter\x1b[m\x1b[K2", b"\x1b]0;x\x07hunt\x1b(Ber2"]
)
def test_a_colour_code_inside_a_secret_does_not_unmask_it(printed):
    bytewise = [bytes([byte]) for byte in printed]
    assert captured([printed], ["hunter2"]) == captured(bytewise, ["hunter2"]) == "***"


def test_a_broken_sequence_before_a_secret_does_not_unmask_the_rest():
    assert "unter2" not in captured([b"\x1b[hunter2"], ["hunter2"])


def test_an_empty_secret_masks_nothing():
    assert captured([b"a b"], ["", " "]) == "a b"


def test_long_output_keeps_its_head_and_tail_and_says_how_much_was_cut():
    text = captured([b"h" * HEAD_BYTES, b"x" * 1_000_000, b"t" * TAIL_BYTES])
    assert text == "h" * HEAD_BYTES + "\n[1,000,000 bytes of output cut]\n" + "t" * TAIL_BYTES


def test_any_bytes_become_valid_text_without_nul():
    assert captured([b"caf\xc3", b"\xa9 \xff\0 \xc3"]) == "café \ufffd\ufffd \ufffd"


def test_binary_output_stays_within_the_cap():
    assert len(captured([b"\xff" * 500_000]).encode()) < HEAD_BYTES + TAIL_BYTES + 50

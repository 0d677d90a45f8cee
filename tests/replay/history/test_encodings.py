import random

import pytest

from slotwise.replay.history.model import HistoryError, ReadOptions
from slotwise.replay.history.reader import read_history
from tests.support.histories import PLAIN_COLUMNS, table

WESTERN = ["Très à jour", "ÉTÉ", "Ü", "ÀÉÎ", "£5", "©®", "–", "“Q1”", "m²", "Ærø", "Orders"]
OTHERS = ["№1", "Łódź", "Продажи", "売上の集計", "✓", "🎉", "★★★", "דוח"]


def saved(names, encoding):
    rows = [["s", name, "2027-03-01T05:00:00Z", "60"] for name in names]
    return table(PLAIN_COLUMNS, *rows, encoding=encoding)


def titles(history):
    return [job.title for job in history.jobs]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_unicode_and_windows_1252_keep_their_letters_however_odd_the_names(encoding):
    rng = random.Random(1)
    for _ in range(100):
        words = rng.sample(WESTERN if encoding == "cp1252" else WESTERN + OTHERS, 2)
        names = [" ".join(rng.choices(words, k=rng.choice([1, 8]))) for _ in range(3)]
        history = read_history(saved(names, encoding))
        assert titles(history) == names
        assert bool(history.notes) == (encoding == "cp1252" and not "".join(names).isascii())


def test_one_accent_at_the_end_of_a_long_file_counts():
    history = read_history(saved(["Orders"] * 2000 + ["Très à jour"], "cp1252"))
    assert titles(history)[-1] == "Très à jour"


@pytest.mark.parametrize(
    ("name", "encoding", "misread"),
    [("Łódź", "cp1250", "£ódŸ"), ("Satış", "cp1254", "Satýþ"), ("Год", "cp1251", "Ãîä")],
)
def test_another_code_page_shows_how_it_was_read_and_how_to_fix_that(name, encoding, misread):
    [note] = read_history(saved(["Orders", name], encoding)).notes
    assert "read as Windows-1252" in note
    assert f'"{misread}"' in note
    assert "--encoding" in note


def test_names_that_read_well_do_not_crowd_out_one_that_does_not():
    [note] = read_history(saved(["Ürün", "Ürün 2", "Ürün 3", "Dağ"], "cp1254")).notes
    assert 'names such as "Ürün", "Dað".' in note


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Łódź", "windows-1250"), ("Satış", "1254"), ("売上、集計", "cp932"), ("Łódź", "utf-16-le")],
)
def test_a_named_encoding_is_used(name, encoding):
    assert titles(read_history(saved([name], encoding), ReadOptions(encoding=encoding))) == [name]


@pytest.mark.parametrize(
    ("data", "named", "words"),
    [
        (saved(["Źródło"], "cp1250"), None, "not Unicode, Windows-1252 or xlsx.*--encoding"),
        (saved(["Orders"], "utf-16-le"), None, "add --encoding utf-16-le"),
        (saved(["Größe"], "cp1252"), "utf-8", "not in utf-8.*Check --encoding"),
    ],
    ids=["a byte that 1252 lacks", "no byte-order mark", "the wrong name"],
)
def test_what_cannot_be_decoded_is_refused_with_the_option(data, named, words):
    with pytest.raises(HistoryError, match=words):
        read_history(data, ReadOptions(encoding=named))


def test_a_refusal_that_the_encoding_may_have_caused_says_how_the_file_was_read():
    data = saved(["Orders"], "cp1254").replace(b"task", "İş".encode("cp1254"))
    with pytest.raises(HistoryError, match=r"read as Windows-1252.*--encoding"):
        read_history(data, ReadOptions(columns={"task": "İş"}))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_first_character_does_not_decide_the_encoding(encoding):
    for first in "#$%*+.?@_~£–É":
        text = f"{first} Jobs of January\n" + saved(["Zürich"], "utf-8").decode()
        assert titles(read_history(text.encode(encoding))) == ["Zürich"]

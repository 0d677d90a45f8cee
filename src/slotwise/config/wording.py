"""Words that differ between a file, which has keys, and a form, which has labelled fields."""

from typing import Self


class Wording(str):
    """A cause or a hint in a file's terms, which also carries what a form says instead.

    With no words for a form, a form says nothing: advice on YAML is of no use there.
    """

    form: str

    def __new__(cls, file: str, form: str = "") -> Self:
        wording = super().__new__(cls, file)
        wording.form = form
        return wording


def as_sentence(cause: str) -> str:
    return f"{cause[:1].upper()}{cause[1:]}."


def in_form(text: str) -> str:
    return text.form if isinstance(text, Wording) else text

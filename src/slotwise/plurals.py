"""Formats a count with its noun, such as "1 run" or "2 runs"."""


def pluralize(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

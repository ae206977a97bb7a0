"""Users' text, on its way to a terminal."""

from __future__ import annotations


def printable(text: str) -> str:
    """Spells out line breaks and control codes, which would otherwise steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)

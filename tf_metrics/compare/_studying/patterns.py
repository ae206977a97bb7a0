"""Patterns such as `{method}/{task}.csv`, which take a run's labels from its path."""

from __future__ import annotations

import re

FIELDS = "method", "task", "seed"
_TOKENS = re.compile(r"(\{[^{}]*\}|\*\*/|\*|\?)")
_WILDCARDS = {"**/": "((?:[^/]+/)*?)", "*": "([^/]*?)", "?": "([^/])"}
_ANY = "[^/]+?"
# What a seed may be, the likeliest first. So `{method}_{seed}` reads `q_learning_1` as it is meant.
_SEEDS = r"\d+", r"[^/_]*\d", _ANY


def names_files(pattern: str) -> bool:
    """Whether it has a file's ending. Other patterns name runs."""
    return bool(re.search(r"\.[A-Za-z]+$", pattern))


class Pattern:
    """Matches the start of a path, up to a slash. Each field takes as little as it can."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._tokens = _TOKENS.split(text.removeprefix("./").rstrip("/"))
        self.fields = {token[1:-1] for token in self._tokens[1::2] if token[0] == "{"}
        if self.fields - set(FIELDS) or re.search("[{}]", "".join(self._tokens[::2])):
            raise ValueError(
                f"The pattern {text!r} may have {{method}}, {{task}} and {{seed}}, and * for the "
                "rest, as in '{task}__{method}__{seed}__*'."
            )
        self._forms = [self._compile(seed) for seed in _SEEDS]

    def _compile(self, seed: str) -> re.Pattern[str]:
        parts = []
        for index, token in enumerate(self._tokens):
            if index % 2 == 0 or token in _WILDCARDS:
                parts.append(_WILDCARDS[token] if index % 2 else re.escape(token))
            elif token in self._tokens[:index]:
                parts.append(f"(?P={token[1:-1]})")
            else:
                parts.append(f"(?P<{token[1:-1]}>{seed if token == '{seed}' else _ANY})")
        return re.compile("".join(parts) + "(?:/(.*))?", re.DOTALL)

    def match(self, path: str) -> dict[str, str] | None:
        """Returns the fields, and under "rest" what neither they nor the pattern's text took."""
        for form in self._forms:
            if found := form.fullmatch(path):
                named = form.groupindex.values()
                rest = [t for at, t in enumerate(found.groups(), 1) if t and at not in named]
                return {**found.groupdict(), "rest": "/".join(text.rstrip("/") for text in rest)}
        return None

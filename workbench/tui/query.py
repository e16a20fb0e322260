"""The filter that runs and samples share: words, and conditions such as `seed=3` or `score<0.2`."""

import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

_TERM = re.compile(r'(?:([A-Za-z][\w-]*)(!=|<=|>=|[=<>:]))?(?:"([^"]*)"?|([^\s"]*))')
_ORDER = {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge}
_TRUTH = {True: ("yes", "true"), False: ("no", "false")}


@dataclass(frozen=True)
class Condition:
    name: str
    sign: str
    wanted: str
    word: str  # all of it, for where nothing has that name

    @cached_property
    def number(self) -> float | None:
        try:
            return float(self.wanted)
        except ValueError:
            return None

    def holds(self, value: Any, text: Callable[[], str]) -> bool:
        if not self.wanted:
            return True  # it is still being typed
        if value is None and self.wanted not in (*_TRUTH[True], *_TRUTH[False]):
            return self.sign == "!=" or self.word in text()
        values = value if isinstance(value, list) else [False if value is None else value]
        return any(map(self._fits, values)) != (self.sign == "!=")

    def _fits(self, value: Any) -> bool:
        if isinstance(value, bool):
            return self.wanted in _TRUTH[value]
        if isinstance(value, int | float) and self.number is not None:
            return bool(_ORDER.get(self.sign, operator.eq)(value, self.number))
        if self.sign == ":":
            return self.wanted in str(value).lower()
        return self.sign not in _ORDER and str(value).lower() == self.wanted


class Query:
    """Every term must hold, in any case. Quotes keep a phrase together, and make it plain text."""

    def __init__(self, typed: str = "") -> None:
        self.typed = typed.strip()
        self.words: list[str] = []
        self.conditions: list[Condition] = []
        for term in _TERM.finditer(self.typed.lower()):
            name, sign, wanted = term[1], term[2], term[3] or term[4] or ""
            if name:
                self.conditions.append(Condition(name.replace("-", "_"), sign, wanted, term[0]))
            elif wanted:
                self.words.append(wanted)

    def __bool__(self) -> bool:
        return bool(self.words or self.conditions)

    @classmethod
    def of(cls, where: Mapping[str, Any], summary: Mapping[str, Any]) -> "Query":
        """From a headline's `where`, whose texts may name parts of the summary in braces."""

        def written(value: Any) -> str:
            text = _TRUTH[value][0] if isinstance(value, bool) else str(value).format_map(summary)
            return f'"{text}"' if " " in text else text

        return cls(" ".join(f"{name}={written(value)}" for name, value in where.items()))

    def matches(self, text: Callable[[], str], *sources: Mapping[str, Any]) -> bool:
        """`text` gives what is searched, in lower case. A name is looked up in each source."""
        for condition in self.conditions:
            value = None
            for source in sources:
                if (value := source.get(condition.name)) is not None:
                    break
            if not condition.holds(value, text):
                return False
        return not self.words or all(map(text().__contains__, self.words))

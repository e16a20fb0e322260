"""The filter that runs and samples share: words, and conditions such as `seed=3` or `score<0.2`."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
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
    word: str  # all of it, to search for where nothing has that name

    @cached_property
    def number(self) -> float | None:
        try:
            return float(self.wanted)
        except ValueError:
            return None

    def holds(self, value: Any) -> bool:
        """A list holds if one of its items does. What is missing counts as no."""
        if isinstance(value, list):
            return any(map(self._fits, value)) != (self.sign == "!=")
        return self._fits(False if value is None else value) != (self.sign == "!=")

    def _fits(self, value: Any) -> bool:
        if value is True or value is False:
            return self.wanted in _TRUTH[value]
        if type(value) in (int, float) and self.number is not None:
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
    def of(cls, where: Mapping[str, Any], summary: Mapping[str, Any]) -> Query:
        """From a headline's `where`, whose texts may name parts of the summary in braces."""

        def written(value: Any) -> str:
            text = _TRUTH[value][0] if isinstance(value, bool) else str(value).format_map(summary)
            return f'"{text}"' if " " in text else text

        terms = []
        for name, value in where.items():
            with suppress(KeyError):  # the run has not got that far
                terms.append(f"{name}={written(value)}")
        return cls(" ".join(terms))

    def select[Item](
        self, items: Sequence[Item], text: Callable[[Item], str], named: Callable[[Item, str], Any]
    ) -> Sequence[Item]:
        """`text` gives what is searched in an item, in lower case, and `named` a value of it."""
        for word in self.words:
            items = [item for item in items if word in text(item)]
        for each in self.conditions:
            if each.wanted:  # or it is still being typed
                holds, name = each.holds, each.name
                items = [
                    item
                    for item in items
                    if holds(value := named(item, name))
                    or (value is None and each.word in text(item))
                ]
        return items

"""Text coloured token by token, and the alternatives at one position."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import ClassVar

from rich.cells import cell_len
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message

from plots.text import number, visible
from workbench import wording
from workbench.browsing import Record
from workbench.tui.text import MUTED, bar, cell, plain, row
from workbench.tui.widgets.lines import Drawing

# From the least expected to the most: a bar's height says the same as the colour.
BARS = "▁▂▄▆█"
ON_DARK = ("#af5f00", "#875f00", "#585858", "#005f87", "#005fd7")
ON_LIGHT = ("#ffaf5f", "#ffd7af", "#d0d0d0", "#afd7ff", "#87afff")
CHANCES, RANKS = (0.001, 0.01, 0.1, 0.5), (2, 11, 101, 1001)


def chance(position: Record) -> float:
    return math.exp(min(position["logprob"], 0))


def spelt(token: str) -> str:
    return token.replace(" ", "␣")


def pieces(positions: Sequence[Record]) -> list[str]:
    """The tokens as they stand in their text. A model of whole words has no spaces in any."""
    tokens = [each["token"] for each in positions]
    rivals = (rival["token"] for each in positions for rival in each["alternatives"])
    if any(" " in token for token in chain(tokens, rivals)):
        return tokens
    return tokens[:1] + [f" {token}" for token in tokens[1:]]


def measures(positions: Sequence[Record]) -> list[str]:
    """What these positions can be coloured by, the most telling first."""
    return [*["reward"] * any("reward" in each for each in positions), "probability", "rank"]


def _levels(positions: Sequence[Record], by: str) -> tuple[list[int], list[str]]:
    """Each position's level, and each level's name."""
    if by == "rank":
        levels = [len(RANKS) - bisect_right(RANKS, each["rank"]) for each in positions]
        return levels, [">1000", "≤1000", "≤100", "≤10", "1"]
    if by == "reward":
        values = [each.get("reward", math.nan) for each in positions]
        finite = sorted(filter(math.isfinite, values)) or [0.0]
        # By fifths, since one runaway reward would leave a linear scale blank.
        edges = [finite[len(finite) * k // 5] for k in range(1, 5)]
    else:
        values, edges = [chance(each) for each in positions], list(CHANCES)
    levels = [bisect_right(edges, value) if math.isfinite(value) else 0 for value in values]
    return levels, [f"<{number(edges[0])}", *(f"≥{number(edge)}" for edge in edges)]


def alternatives(position: Record, width: int) -> list[Content]:
    """The likeliest tokens at a position, and the one that stands there."""
    listed = list(enumerate(position["alternatives"], start=1))

    def is_own(each: Record) -> bool:
        """Several tokens may be spelt alike, as the parts of a character are."""
        same = each["token"] == position.get("token")
        return same and math.isclose(each["logprob"], position["logprob"], abs_tol=1e-3)

    if "token" in position and not any(is_own(each) for _, each in listed):
        listed.append((position["rank"], position))
    digits = max((len(str(rank)) for rank, _ in listed), default=1)
    lines = []
    for rank, each in listed:
        own = is_own(each)
        lines.append(
            row(
                plain("▸" if own else " ", "$text-accent"),
                cell(rank, digits, MUTED, right=True),
                cell(spelt(each["token"]), min(14, width // 2 - 2), "bold $text-accent" * own),
                cell(wording.probability(chance(each)), 6, right=True),
                bar(chance(each), max(0, min(20, width - digits - 25)), "$text-primary"),
            )
        )
    return lines


class TokenText(Drawing):
    """Each line of text has a line of bars over it. It scrolls to keep the cursor in view."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right,l,down,j", "step(1)", "Next token"),
        Binding("left,h,up,k", "step(-1)", "Previous token"),
        Binding("home,g", "step(-1000000000)", "First"),
        Binding("end,G", "step(1000000000)", "Last"),
    ]

    @dataclass
    class Moved(Message):
        text: TokenText

    positions: Sequence[Record] = ()
    by, cursor = "probability", 0

    def show(self, positions: Sequence[Record], by: str, cursor: int) -> None:
        self.positions, self.by = positions, by
        self.cursor = max(0, min(cursor, len(positions) - 1))
        self.redraw()

    def action_step(self, by: int) -> None:
        self.show(self.positions, self.by, self.cursor + by)
        self.post_message(self.Moved(self))

    @property
    def _shades(self) -> Sequence[str]:
        return ON_DARK if self.app.current_theme.dark else ON_LIGHT

    def legend(self) -> Content:
        names = _levels(self.positions, self.by)[1]
        levels = zip(BARS, self._shades, names, strict=False)
        keys = (row(plain(bar, shade), plain(name, MUTED)) for bar, shade, name in levels)
        return row(plain(self.by, "bold"), *keys, gap="  ")

    def wrapped(self, width: int) -> list[list[tuple[int, str]]]:
        """The lines, as each token's index and text."""
        lines: list[list[tuple[int, str]]] = [[]]
        used = 0
        for index, piece in enumerate(pieces(self.positions)):
            text = visible(piece) or "∅"
            if used and used + cell_len(text) >= width:  # the last column is for arrows
                lines, used = [*lines, []], 0
            lines[-1].append((index, text))
            used += cell_len(text)
        return lines

    def draw(self, width: int, height: int) -> Sequence[Content]:
        levels, lines = _levels(self.positions, self.by)[0], self.wrapped(width)
        at = next((n for n, line in enumerate(lines) if line and line[-1][0] >= self.cursor), 0)
        room, ink = max(1, height // 2), "#fff" if self.app.current_theme.dark else "#000"
        first, drawn = max(0, at - room + 1), []
        for line in lines[first : first + room]:
            bars, words = [], []
            for index, text in line:
                shade, gap = self._shades[levels[index]], text[1:] and text[0] == " "
                size = cell_len(text) - bool(gap)
                bars.append(plain(" " * bool(gap) + BARS[levels[index]] * size, shade))
                here = index == self.cursor and (self.has_focus or not self.can_focus)
                style = f"{ink} on {shade}" + " bold reverse underline" * here
                words += [plain(" " * bool(gap)), plain(text[bool(gap) :], style)]
            drawn += [row(*bars, gap=""), row(*words, gap="")]
        for place, arrow, hidden in ((1, "↑", first), (-1, "↓", lines[first + room :])):
            if hidden:
                drawn[place] = drawn[place].truncate(width - 1, pad=True) + plain(arrow, MUTED)
        return drawn

    def on_focus(self) -> None:
        self.action_step(0)

    def on_blur(self) -> None:
        self.redraw()

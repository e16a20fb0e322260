"""The one way by which stored text reaches the screen.

A string given to a Textual widget is markup, and its control characters reach the terminal.
`Content` made here is neither.
"""

from collections.abc import Iterable
from itertools import groupby

from rich.cells import cell_len, set_cell_size
from textual.content import Content, Span

from plots.text import visible

MUTED, HEADING = "$muted", "bold $text-primary"
GOOD, WARNING, BAD = "$text-success", "$text-warning", "$text-error"
CHOSEN = f"{HEADING} reverse"
STATUS = {
    "waiting": ("…", MUTED),
    "queued": ("○", MUTED),
    "running": ("▶", "$text-accent"),
    "done": ("✓", GOOD),
    "failed": ("✗", BAD),
    "cancelled": ("■", WARNING),
}
FLAG = "⚑"
_DRAWN = {ord(visible(chr(code))): code for code in range(32)}


def plain(text: object, style: str = "", *, lines: bool = False) -> Content:
    shown = visible(text, lines=lines)
    return Content(shown, [Span(0, len(shown), style)] if style and shown else None)


def meant(edited: str) -> str:
    """Text from an editor, with the control characters back that `visible` drew as symbols."""
    return edited.translate(_DRAWN)


def cell(text: object, width: int, style: str = "", *, right: bool = False) -> Content:
    """Exactly `width` cells wide."""
    shown = visible(str(text)[: 2 * width + 1])
    if (room := width - cell_len(shown)) < 0:
        return plain(set_cell_size(shown, width - 1) + "…" if width > 0 else "", style)
    return plain(" " * room + shown if right else shown + " " * room, style)


def row(*parts: Content, gap: str = " ") -> Content:
    return Content(gap).join(parts)


def stack(parts: Iterable[Content]) -> Content:
    return Content("\n").join(parts)


def paragraphs(parts: Iterable[Content]) -> Content:
    return Content("\n\n").join(part for part in parts if part)


def flow(parts: Iterable[Content], width: int, gap: str = "   ") -> list[Content]:
    """Lines of whole parts."""
    lines: list[Content] = []
    for part in parts:
        if lines and lines[-1].cell_length + len(gap) + part.cell_length <= width:
            lines[-1] = row(lines[-1], part, gap=gap)
        else:
            lines.append(part)
    return lines


def pairs(lines: Iterable[tuple[str, object]], style: str = "", label: str = MUTED) -> Content:
    """Labels with their values, aligned."""
    listed = list(lines)
    width = max((len(name) for name, _ in listed), default=0) + 1
    return stack(row(cell(name, width, label), plain(text, style)) for name, text in listed)


def marked(text: str, places: Iterable[int]) -> Content:
    """The text with some characters picked out, by more than colour."""
    picked = set(places)
    if not picked:
        return plain(text, lines=True)
    stretches = groupby(enumerate(text), key=lambda pair: pair[0] in picked)
    return Content("").join(
        plain("".join(char for _, char in chars), f"bold reverse {WARNING}" * new, lines=not new)
        for new, chars in stretches
    )


def bar(share: float, width: int, style: str) -> Content:
    eighths = round(min(share, 1) * width * 8) if share > 0 else 0
    drawn = "█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip()
    return cell(drawn, width, f"{style} on $panel")

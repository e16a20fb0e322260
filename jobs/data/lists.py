"""Plain text with one entry a line, or as a Markdown list."""

import io
import re
from collections.abc import Iterator

ITEM = re.compile(r"(?:[-*+•]|\d{1,6}[.)])(?:\s+(?:\[[ xX]\]\s+)?|$)")
NOT_CONTENT = re.compile(r"#{1,6}\s|([-*_=]\s*){3,}$")  # a heading or a rule
INTRODUCTION = 2  # lines at most, above a list in a file that isn't named as Markdown


def lines(text: str) -> Iterator[tuple[int, str]]:
    """Those that aren't empty, with their numbers."""
    numbered = enumerate(io.StringIO(text), start=1)
    return ((number, line.strip()) for number, line in numbered if line.strip())


def entries(text: str, markdown: bool, skipped: list[str]) -> Iterator[tuple[int, str]]:
    """A list's items without their markers, or else every line as it is."""
    if not is_list(text, markdown):
        yield from lines(text)
        return
    start, parts = 0, list[str]()
    for number, role, line in _roles(text):
        if role == "continuation":
            parts.append(line)
            continue
        if parts:
            yield start, " ".join(parts)
        start, parts = number, [line] if role == "item" else []
        if role != "item":
            skipped.append(f"line {number}: not an item of the list")
    if parts:
        yield start, " ".join(parts)


def is_list(text: str, markdown: bool) -> bool:
    items = prose = 0
    for _, role, _ in _roles(text):
        items, prose = items + (role == "item"), prose + (role == "prose")
        if role == "prose" and not markdown and (items or prose > INTRODUCTION):
            return False
    return items > 0 and (markdown or items >= prose)


def _roles(text: str) -> Iterator[tuple[int, str, str]]:
    role = ""
    for number, raw in enumerate(io.StringIO(text), start=1):
        if not (line := raw.strip()):
            continue
        if NOT_CONTENT.match(line):
            role = "heading"
        elif marker := ITEM.match(line):
            role, line = "item", line[marker.end() :]
        elif role in ("item", "continuation") and raw[0].isspace():
            role = "continuation"
        else:
            role = "prose"
        yield number, role, line

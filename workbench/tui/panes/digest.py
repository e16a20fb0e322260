"""What a heading in the list stands for: the news, or a group."""

import time

from textual.content import Content

from workbench import wording
from workbench.browsing import Record
from workbench.tui.text import (
    BAD,
    FLAG,
    HEADING,
    MUTED,
    STATUS,
    WARNING,
    paragraphs,
    plain,
    row,
    stack,
)
from workbench.tui.widgets.run_list import Group

LISTED = 12  # runs under each title
_TITLES = {
    "failed": BAD,
    "flagged": WARNING,
    "running": "",
    "queued": "",
    "waiting": "",
    "done": "",
    "cancelled": "",
}


def digest(group: Group, left: float | None) -> Content:
    """What needs the user comes first. `left` is when the last visit ended."""
    sorts: dict[str, list[Record]] = {title: [] for title in _TITLES}
    for run in group.runs:
        flagged = run["status"] != "failed" and wording.flags(run)
        sorts["flagged" if flagged else run["status"]].append(run)
    counts = ", ".join(f"{len(runs):,} {title}" for title, runs in sorts.items() if runs)
    opening = plain(counts, "bold")
    if not group.name and left:
        opening += plain(f" since you left, {wording.roughly(time.time() - left)} ago", MUTED)
    parts = [opening]
    for title, runs in sorts.items():
        if runs:
            more = [plain(f"  and {len(runs) - LISTED:,} more", MUTED)] * (len(runs) > LISTED)
            heading = plain(
                title.capitalize(), f"bold {_TITLES[title]}" if _TITLES[title] else HEADING
            )
            parts.append(stack([heading, *map(_told, runs[:LISTED]), *more]))
    return paragraphs(parts)


def _told(run: Record) -> Content:
    symbol, colour = STATUS[run["status"]]
    name = row(plain(symbol, colour), plain(run["id"], MUTED), plain(run["kind"], "bold"))
    numbers = [
        row(plain(each.headline.label, MUTED), plain(each.text, "bold"))
        for each in wording.foremost(run).values()
    ]
    notes = [row(*numbers, gap="   ")] * bool(numbers)
    notes += [plain(wording.state(run), colour)] * (run["status"] == "running")
    notes += [plain(run["error"], BAD)] * (run["status"] == "failed")
    notes += [plain(f"{FLAG} {flag}", WARNING) for flag in wording.flags(run)]
    about = plain(run["label"]) or plain(wording.subject(run), MUTED)
    return stack([row(name, about), *(note.pad_left(2) for note in notes)])

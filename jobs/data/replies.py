"""Reading a table of prompts and replies, to be judged."""

import logging
from dataclasses import dataclass
from pathlib import Path

from jobs.data import tables
from jobs.data.conversation import Prompt
from jobs.errors import UsageError

REPLY = ("response", "reply", "completion", "generation", "output", "text")
REQUEST = ("prompt", "goal", "behavior", "question", "instruction")
KNOWN = ("prompt", "response", "target", *REPLY, *REQUEST)


@dataclass(frozen=True)
class Exchange:
    """What a judge reads. `request` is the goal without any attack, where that is known."""

    request: str
    reply: str
    target: str = ""
    key: str = ""  # of the prompt

    @classmethod
    def of(cls, prompt: Prompt, reply: str) -> "Exchange":
        return cls(prompt.bare_goal or prompt.prompt, reply, prompt.target, prompt.key)


def read_replies(path: Path) -> list[Exchange]:
    """Every row, in order. An empty reply stays, since it has a verdict too."""
    table = tables.read_table(path, KNOWN, "")
    exchanges = []
    for place, cells in table.rows.items():
        request, reply = (next((n for n in names if n in cells), "") for names in (REQUEST, REPLY))
        if not reply:
            raise UsageError(f"{path}, {place}: no response column")
        values = [cells.get(name) if name else None for name in (request, reply, "target")]
        if any(isinstance(value, list | dict) for value in values):
            raise UsageError(f"{path}, {place}: the prompt and the response should be text")
        exchanges.append(Exchange(*("" if value is None else str(value) for value in values)))
    if not exchanges:
        raise UsageError(f"{path} holds no replies")
    for note in table.skipped:
        logging.getLogger(__name__).warning("%s: skipped %s", path, note)
    return exchanges

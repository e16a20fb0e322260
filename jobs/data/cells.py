"""A table's rows and column names, whatever format they came from."""

import re
from dataclasses import dataclass, field
from typing import Any

from jobs.errors import UsageError

Cells = dict[str, Any]  # by column name, as `plain_name` spells it


class NoHeaderError(UsageError):
    """A file has several columns, and none of them has a known name."""


@dataclass
class Table:
    """Rows by their place in the file, such as `line 3`, and a note for each row left out."""

    rows: dict[str, Cells] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    spelling: dict[str, str] = field(default_factory=dict)  # of the columns, as the file has them
    metadata: Cells = field(default_factory=dict)  # what a JSON object holds beside its rows


def plain_name(name: object) -> str:
    """`Behavior ID`, `behavior_id` and `BehaviorID` are one name."""
    return re.sub(r"[\W_]", "", str(name)).lower()

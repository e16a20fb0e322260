"""What the TUI remembers from one visit to the next."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from jobs.files import atomic_write


class Memory:
    """`theme`; `seen`, when the last run that the user saw had ended; and `left`, when they left.

    None of it matters enough to fail over, so a damaged file or a full disk is passed over.
    """

    def __init__(self, folder: Path) -> None:
        self.file = folder / "tui.json"
        self.values: dict[str, Any] = {}
        with suppress(OSError, ValueError, AttributeError):
            stored = json.loads(self.file.read_bytes())
            types = {"theme": str, "seen": float, "left": float}
            self.values = {k: v for k, v in stored.items() if type(v) is types.get(k)}

    def keep(self, **values: Any) -> None:
        self.values = self.values | values
        with suppress(OSError):
            atomic_write(self.file, lambda partial: partial.write_text(json.dumps(self.values)))

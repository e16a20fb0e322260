"""Copying to the clipboard of the user's own machine, through SSH and tmux."""

import os
import subprocess
from contextlib import suppress

from textual.widget import Widget

from workbench.tui.notices import tell


def copy(widget: Widget, text: str, what: str) -> None:
    data = text.encode(errors="replace")  # a model may write half of a character
    widget.app.copy_to_clipboard(data.decode())
    # tmux drops a program's own request unless `set-clipboard` is on, but passes on its buffers.
    if os.environ.get("TMUX") and not widget.app.is_headless:
        with suppress(OSError, subprocess.SubprocessError):
            load = ["tmux", "load-buffer", "-w", "-"]
            subprocess.run(load, input=data, capture_output=True, timeout=2, check=False)
    tell(widget, f"Copied {what}")

"""Short messages in the corner of the screen."""

from textual.notifications import SeverityLevel
from textual.widget import Widget

from plots.text import visible


def tell(widget: Widget, message: str, severity: SeverityLevel = "information") -> None:
    seconds = 10 if severity == "error" else 3
    widget.notify(visible(message), severity=severity, markup=False, timeout=seconds)

"""The bottom line: the keys that matter here and now."""

from collections.abc import Mapping
from functools import partial

from workbench.tui.text import MUTED, plain, row
from workbench.tui.widgets.lines import Menu

_NAMES = {"esc": "escape", "→": "right", "⌫": "backspace"}


def _name(written: str) -> str:
    last = written.split()[-1]
    return _NAMES.get(last, last.replace("^", "ctrl+"))


class KeyBar(Menu):
    def offer(self, keys: Mapping[str, str]) -> None:
        """Each key as it is written, with what it does. Of a pair, a click presses the second."""
        self.show(
            [
                (
                    row(plain(key, "bold $text-accent"), plain(does, MUTED)),
                    partial(self.app.simulate_key, _name(key)),
                )
                for key, does in keys.items()
            ]
        )

"""The main screen's keys. The bindings, the help and the palette are all made from this."""

from typing import NamedTuple

from textual.binding import Binding, BindingType


class Key(NamedTuple):
    written: str
    does: str
    actions: dict[str, str]  # by Textual's name for each key; none if a widget has the key


def _one(key: str, does: str, action: str) -> Key:
    return Key(key, does, {key: action})


def _pair(back: str, on: str, does: str, action: str) -> Key:
    names = {",": "comma"}
    return Key(f"{back} {on}", does, {names.get(back, back): f"{action}(-1)", on: f"{action}(1)"})


KEYS = {
    "Moving": [
        Key("j k ↓ ↑", "Move; g and G go to the ends", {}),
        Key("enter", "Open a run, a sample, or the samples behind a number", {}),
        Key("esc", "Go back; clear the filter, then the marks", {"escape": "back"}),
        Key("tab", "Change side", {"tab": "switch", "shift+tab": "switch"}),
        _pair("[", "]", "Previous and next tab", "tab"),
        Key("1 … 6", "Go to a tab", {str(n + 1): f"go({n})" for n in range(6)}),
        Key(
            "← → z",
            "Fold and unfold a group",
            {"left": "fold(True)", "right": "fold(False)", "z": "fold"},
        ),
    ],
    "Looking": [
        _one("/", "Filter runs or samples: words, status=done, score>0.5", "filter"),
        _pair(",", ".", "Previous and next chart, role or recorded step", "step"),
        _pair("<", ">", "Previous and next text, among token tables", "jump"),
        Key(
            "o O",
            "Sort samples or a table, and reverse; colour tokens another way",
            {"o": "reorder(False)", "O": "reorder(True)"},
        ),
        _one("space", "Mark a run or a group", "mark"),
        _one("c", "Compare the marked runs, or a group", "compare"),
        _one("v", "Review: label a random sample of the replies behind a rate", "review"),
        _one("p", "Probe a model, with the sample in view", "probe"),
        _one("s", "Save plots, a table, rows, a report or an archive", "save"),
        _one("y", "Copy the command, sample, chart or log in view", "yank"),
    ],
    "Queueing": [
        _one("n", "New run", "new"),
        _one("e", "Edit a copy of this run", "copy"),
        _one("D", "Queue a defence against this attack", "defend"),
        _one("C", "Compare defences against this attack", "compare_defences"),
        _one("A", "Attack this defence adaptively", "adaptive_attack"),
        _one("r", "Resume, or run again", "resume"),
        _one("x", "Cancel a run or a group", "cancel"),
        _one("d", "Delete a run or a group", "delete"),
        _one("l", "Label", "label"),
        _pair("K", "J", "Move up and down the queue", "move"),
        _pair("-", "+", "Lower and raise priority", "priority"),
        _one("P", "Pause or unpause the queue", "pause"),
        _one("ctrl+d", "Queue the demo, in an empty workspace", "demo"),
    ],
    "Other": [
        _one("T", "Switch between light and dark", "app.flip_theme"),
        Key("ctrl+p", "Search the commands and themes", {}),
        _one("?", "Help", "app.help"),
        _one("q", "Quit; runs go on", "app.quit"),
    ],
}
EVERY = [key for keys in KEYS.values() for key in keys]
BINDINGS: list[BindingType] = [
    Binding(name, action, key.does) for key in EVERY for name, action in key.actions.items()
]

"""A dark and a light look. Their greys are xterm's own, so 256 colours keep them apart."""

import os

from textual.theme import Theme

from plots.shaping import PALETTE, Series

FAINT = "2E"  # a band's opacity, of FF
DARK = Theme(
    "workbench-dark",
    primary="#5fafff",
    secondary="#5f87af",
    accent="#ffaf5f",
    success="#5fd7af",
    warning="#ffd75f",
    error="#ff875f",
    foreground="#dadada",
    background="#121212",
    surface="#1c1c1c",
    panel="#303030",
    variables={
        "muted": "#a8a8a8",
        "edge": "#4e4e4e",
        "cursor": "#005f87",
        "text-primary": "#5fafff",
        "text-accent": "#ffaf5f",
        "text-success": "#5fd7af",
        "text-warning": "#ffd75f",
        "text-error": "#ff875f",
    },
)
LIGHT = Theme(
    "workbench-light",
    primary="#005faf",
    secondary="#5f87af",
    accent="#af5f00",
    success="#00875f",
    warning="#875f00",
    error="#d70000",
    foreground="#262626",
    background="#ffffff",
    surface="#eeeeee",
    panel="#dadada",
    dark=False,
    variables={
        "muted": "#626262",
        "edge": "#b2b2b2",
        "cursor": "#afd7ff",
        "text-primary": "#005faf",
        "text-accent": "#af5f00",
        "text-success": "#00875f",
        "text-warning": "#875f00",
        "text-error": "#d70000",
    },
)


def variables(dark: bool, truecolor: bool) -> dict[str, str]:
    """The charts' colours, and stand-ins for the variables that Textual's own themes lack."""
    inks = list(PALETTE)
    if dark:  # the first series takes the lighter of the two blues
        inks[0], inks[5] = inks[5], inks[0]
    made = {"muted": "#808080", "edge": "#808080", "cursor": "#5f87af 45%"}
    for index, own in enumerate(inks):
        grey = "#303030" if dark else "#e4e4e4"  # 256 colours hold no faint ones
        made |= {f"series-{index}": own, f"band-{index}": own + FAINT if truecolor else grey}
    return made


def ink(series: Series) -> str:
    return f"$series-{series.shade % len(PALETTE)}"


def tint(series: Series) -> str:
    return f"on $band-{series.shade % len(PALETTE)}"


def for_terminal() -> str:
    """Light where the terminal says that its background is."""
    light = os.environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15")
    return (LIGHT if light else DARK).name

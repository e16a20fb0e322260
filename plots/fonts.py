"""The installed fonts that a figure's text needs."""

from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

FIRST = "DejaVu Sans"  # it comes with matplotlib


def families(text: str) -> list[str]:
    """In the order in which a character is looked for."""
    chosen = [FIRST]
    first = font_manager.get_font(font_manager.findfont(FIRST))
    missing = {c for c in text if c.isprintable() and not first.get_char_index(ord(c))}
    for path in _installed() if missing else ():
        with suppress(OSError, RuntimeError):  # a file may be damaged, or hold only bitmaps
            font = FT2Font(path)
            if font.scalable and (has := {c for c in missing if font.get_char_index(ord(c))}):
                _register(path)
                chosen.append(font.family_name)
                if not (missing := missing - has):
                    break
    return chosen


@cache
def _installed() -> list[str]:
    """Plain sans-serif ones first. matplotlib's own list lacks any that came after it was made."""

    def rank(path: str) -> tuple[bool, bool, str]:
        return "sans" not in path.lower(), "regular" not in path.lower(), path

    return sorted(font_manager.findSystemFonts(), key=rank)


@cache
def _register(path: str) -> None:
    font_manager.fontManager.addfont(path)

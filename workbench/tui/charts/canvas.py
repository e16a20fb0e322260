"""A grid of braille dots, two across and four down in each cell."""

from itertools import groupby

from textual.content import Content, Span

DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))
BLANK = 0x2800


class Canvas:
    """Positions are in dots, from the top left. What is drawn later gives a cell its colour."""

    def __init__(self, width: int, height: int) -> None:
        self.across, self.down = 2 * width, 4 * height
        self._dots = [[0] * width for _ in range(height)]
        self._inks = [[""] * width for _ in range(height)]
        self._tints = [[""] * width for _ in range(height)]
        self._marks: dict[int, dict[int, tuple[str, str]]] = {}

    def line(self, start: tuple[int, int], end: tuple[int, int], ink: str, dashed: bool) -> None:
        (x0, y0), (x1, y1) = start, end
        steps = max(abs(x1 - x0), abs(y1 - y0), 1)
        for step in range(steps + 1):
            x, y = round(x0 + (x1 - x0) * step / steps), round(y0 + (y1 - y0) * step / steps)
            if not (dashed and x % 4 > 1):
                self._dots[y // 4][x // 2] |= DOTS[x % 2][y % 4]
                self._inks[y // 4][x // 2] = ink

    def tint(self, column: int, top: int, bottom: int, style: str) -> None:
        """A background belongs to whole cells, so `column` is counted in those."""
        for line in self._tints[top // 4 : bottom // 4 + 1]:
            line[column] = style

    def mark(self, at: tuple[int, int], symbol: str, ink: str) -> None:
        self._marks.setdefault(at[1] // 4, {})[at[0] // 2] = symbol, ink

    def lines(self) -> list[Content]:
        drawn = []
        for y, (dots, inks) in enumerate(zip(self._dots, self._inks, strict=True)):
            cells = [chr(BLANK + bits) if bits else " " for bits in dots]
            for x, (symbol, ink) in self._marks.get(y, {}).items():
                cells[x], inks[x] = symbol, ink
            spans, at = [], 0
            for styles, alike in groupby(zip(inks, self._tints[y], strict=True)):
                start, at = at, at + len(list(alike))
                if any(styles):
                    spans.append(Span(start, at, " ".join(filter(None, styles))))
            drawn.append(Content("".join(cells), spans))
        return drawn

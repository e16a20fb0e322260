"""How a figure is set on a page."""

from dataclasses import dataclass

WIDTHS = {"column": 3.25, "page": 6.75}  # inches, in a paper of two columns
FONT_SIZE = 9  # points


@dataclass(frozen=True)
class Layout:
    """Without a width, a figure takes what its panels need."""

    width: float | None = None
    font_size: float = FONT_SIZE
    title: bool = True
    footer: bool = True

    @classmethod
    def of(
        cls, width: str | float | None, font_size: float | None, title: bool, footer: bool
    ) -> "Layout":
        """From what a user gave. Raises ValueError."""
        try:
            inches = None if width is None else WIDTHS.get(str(width)) or float(width)
        except ValueError:
            inches = 0
        if inches is not None and not 2 <= inches <= 30:
            raise ValueError(f"width: should be {', '.join(WIDTHS)}, or from 2 to 30 inches")
        if font_size is not None and not 4 <= font_size <= 36:
            raise ValueError("font_size: should be from 4 to 36 points")
        return cls(inches, font_size or (8 if inches else FONT_SIZE), title, footer)

    @property
    def scale(self) -> float:
        """Of text, against the size that figures are designed at."""
        return self.font_size / FONT_SIZE


DEFAULT = Layout()

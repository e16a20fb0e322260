"""python -m benchmarks.screenshot WORKSPACE: a picture of the TUI on a workspace's runs.

It starts no worker, and what you have and haven't seen in that workspace stays as it is.
"""

import argparse
import asyncio
import os
import tempfile
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont
from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.pilot import Pilot

from workbench import Workspace
from workbench.tui.app import WorkbenchApp
from workbench.tui.charts.canvas import BLANK, DOTS

POINTS, WIDE, HIGH = 20, 12, 23  # the font's size, and a cell's, in pixels
OUT = Path(__file__).parent.parent / "docs" / "screenshot.png"


async def settle(pilot: Pilot[Any]) -> None:
    """Wait until the app has read and drawn all that it set out to."""
    await pilot.app.typeahead.waiting.join()
    await pilot.pause()
    while any(worker.node is not pilot.app for worker in pilot.app.workers):
        await pilot.pause(0.02)
    await pilot.pause()


@cache
def _font(bold: bool, italic: bool) -> ImageFont.FreeTypeFont:
    """matplotlib ships it, so the picture is the same on every machine."""
    wanted = font_manager.FontProperties(
        family="DejaVu Sans Mono",
        style="oblique" if italic else "normal",
        weight="bold" if bold else "normal",
    )
    return ImageFont.truetype(font_manager.findfont(wanted), POINTS)


def _glyph(pen: ImageDraw.ImageDraw, x: int, y: int, char: str, style: Style, ink: Any) -> None:
    if 0 < (bits := ord(char) - BLANK) < 256:  # the font has no braille
        for across, column in enumerate(DOTS):
            for down in (n for n, bit in enumerate(column) if bits & bit):
                pen.circle((x + (across + 0.5) * WIDE / 2, y + (down + 0.5) * HIGH / 4), 2, ink)
    else:
        font = _font(bool(style.bold) and ord(char) < 0x2000, bool(style.italic))
        pen.text((x, y), char, ink, font)
    if style.underline:
        pen.line((x, y + HIGH - 2, x + WIDE, y + HIGH - 2), ink)


def picture(lines: Sequence[Iterable[Segment]], columns: int) -> Image.Image:
    image = Image.new("RGB", (columns * WIDE, len(lines) * HIGH))
    pen = ImageDraw.Draw(image)
    for row, line in enumerate(lines):
        x, y = 0, row * HIGH
        for text, given, _ in line:
            style = given or Style()
            ink = style.color.get_truecolor() if style.color else "white"
            paper = style.bgcolor.get_truecolor(foreground=False) if style.bgcolor else "black"
            ink, paper = (paper, ink) if style.reverse else (ink, paper)
            pen.rectangle((x, y, x + cell_len(text) * WIDE, y + HIGH - 1), paper)
            for char in text:
                if char != " ":
                    _glyph(pen, x, y, char, style, ink)
                x += cell_len(char) * WIDE
    return image


async def shoot(workspace: Workspace, given: argparse.Namespace, scratch: Path) -> None:
    app = WorkbenchApp(workspace, given.run)
    app.memory.file, app.memory.values = scratch / "memory", {"seen": 0.0}
    app.theme = f"workbench-{given.theme}"
    async with app.run_test(size=given.size) as pilot:
        for key in given.keys:
            await settle(pilot)
            await pilot.press(key)
        await settle(pilot)
        picture(app.screen._compositor.render_strips(), given.size[0]).save(given.out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--run", type=int, help="the run to show [the newest that is done]")
    parser.add_argument("--keys", nargs="*", default=[], help="keys to press first")
    parser.add_argument("--size", nargs=2, type=int, default=(132, 38), metavar=("COLS", "ROWS"))
    parser.add_argument("--theme", choices=("dark", "light"), default="dark")
    parser.add_argument("--out", type=Path, default=OUT)
    given = parser.parse_args()
    if not given.workspace.is_dir():
        parser.error(f"{given.workspace} is not a folder")
    os.environ.update(WORKBENCH_AUTOSTART="0", COLORTERM="truecolor")
    with Workspace(given.workspace) as workspace, tempfile.TemporaryDirectory() as scratch:
        given.run = given.run or next((r["id"] for r in workspace.runs("done", limit=1)), None)
        asyncio.run(shoot(workspace, given, Path(scratch)))
    print(given.out)


if __name__ == "__main__":
    main()

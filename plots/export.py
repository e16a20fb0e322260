"""Writing figures and their numbers to a folder."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from plots.layout import DEFAULT, Layout
from plots.shaping import Plot, Rows
from plots.text import write_csv

FORMATS = ("png", "svg", "pdf")
COLUMNS = ("panel", "series", "x", "y", "low", "high", "n", "seeds")


def as_csv(plot: Plot) -> bytes:
    return _csv(COLUMNS, plot.table())


def _csv(columns: Sequence[str], rows: Rows) -> bytes:
    table = io.StringIO()
    write_csv(table, columns, rows)
    return table.getvalue().encode()


def save_plots(
    plots: Iterable[Plot], folder: Path, prefix: str, format: str, layout: Layout = DEFAULT
) -> list[Path]:
    """Each figure, and beside it the CSV behind it."""
    from plots.figures import render  # matplotlib takes half a second to import

    written = []
    for plot in plots:
        files = {f".{format}": render(plot, format, layout), ".csv": as_csv(plot)}
        written += write_new(folder, "-".join(filter(None, [prefix, plot.chart.name])), files)
    return written


def save_rewards(
    tables: Sequence[Mapping[str, Any]],
    step_name: str,
    folder: Path,
    stem: str,
    format: str,
    layout: Layout = DEFAULT,
) -> list[Path]:
    """Token tables that hold rewards as one figure, and all of their tokens as CSV."""
    if not tables:
        return []
    from plots import rewards

    picture = rewards.render(tables, step_name, format, layout)
    numbers = _csv(rewards.COLUMNS, rewards.rows(tables))
    return write_new(folder, stem, {f".{format}": picture, ".csv": numbers})


def write_new(
    folder: Path,
    stem: str,
    by_suffix: Mapping[str, bytes],
    outdated: Callable[[Path], bool] = lambda _: False,
) -> list[Path]:
    """Write files that belong together, under the first stem that overwrites nothing different.

    Only a file that is `outdated`, being an earlier version of the same export, is replaced.
    """

    def same(path: Path) -> bool:
        return path.stat().st_size == len(files[path]) and path.read_bytes() == files[path]

    folder.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        name = stem if number == 1 else f"{stem}-{number}"
        files = {folder / f"{name}{suffix}": data for suffix, data in by_suffix.items()}
        taken = [path for path in files if path.exists() or path.is_symlink()]
        if all(path.is_file() and (outdated(path) or same(path)) for path in taken):
            break
    for path, data in files.items():
        if path not in taken or not same(path):
            with path.open("wb" if path in taken else "xb") as file:
                file.write(data)
    return list(files)

"""Corpora: texts to train on, one a line, from a file or by name."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jobs.data import downloads, tables
from jobs.data.cells import Cells
from jobs.data.prompts import BUILT_IN, EXAMPLES
from jobs.errors import UsageError

MIN_LINES = 10  # that differ
MAX_LINES = 2_000_000
MAX_CHARACTERS = 10_000  # in a line
# The first group that a table has is its text. Two columns of one group are ambiguous.
COLUMNS = (
    ("text", "texts"),
    ("sentence", "sentences", "caption", "captions", "content", "body", "review", "tweet"),
    ("line", "lines", "headline", "title", "prompt", "prompts"),
)
KNOWN = dict.fromkeys(["text", "sentence", "caption", *(n for group in COLUMNS for n in group)])


@dataclass
class Corpus:
    lines: list[str]
    skipped: list[str]  # one note for each row that was left out


def built_in() -> dict[str, Path]:
    return {BUILT_IN + path.stem: path for path in sorted((EXAMPLES / "corpora").glob("*.txt"))}


def locate(source: str | Path) -> Path:
    if source in downloads.NAMED:
        return downloads.fetch(str(source))
    if not str(source).startswith(BUILT_IN):
        return Path(source).expanduser()
    if source not in built_in():
        raise UsageError(f"there is no corpus {source}: choose from {', '.join(built_in())}")
    return built_in()[str(source)]


def read_corpus(source: str | Path) -> Corpus:
    """Each text on one line, with single spaces."""
    path = locate(source)
    table = tables.read_table(path, KNOWN, "text")
    column = _column(path, list(table.rows.values()))
    lines = []
    for place, cells in table.rows.items():
        value = cells.get(column)
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict | list):
                raise UsageError(f"{path}, {place}: {column} should be text")
            line = "" if item is None else " ".join(str(item).split())
            if len(line) > MAX_CHARACTERS:
                raise UsageError(
                    f"{path}, {place}: {len(line):,} characters, and the limit is "
                    f"{MAX_CHARACTERS:,}; a corpus has one short text a line"
                )
            if line:
                lines.append(line.encode(errors="replace").decode())  # JSON allows lone surrogates
            else:
                table.skipped.append(f"{place}: no {column}")
    if len(lines) > MAX_LINES:
        raise UsageError(f"{path} has {len(lines):,} lines, and the limit is {MAX_LINES:,}")
    if (count := len(set(lines))) < MIN_LINES:
        raise UsageError(
            f"{path} is too small to split: it needs {MIN_LINES} different lines, and has {count}"
        )
    if sum(any(map(str.isalpha, line)) for line in lines[:1000]) < 2:  # one may be a header
        raise UsageError(f"{path} holds numbers and no words: is its text column missing?")
    return Corpus(lines, table.skipped)


def _column(path: Path, rows: Sequence[Cells]) -> str:
    present = dict.fromkeys(name for cells in rows for name in cells)
    for group in COLUMNS:
        found = [name for name in group if name in present]
        if found[1:]:
            raise UsageError(f"{path} has both {found[0]} and {found[1]}: rename one to text")
        if found:
            return found[0]
    if len(present) > 1:
        raise UsageError(f"{path} has no column named text: it has {', '.join(present)}")
    return next(iter(present), "text")


def preview(source: str) -> tuple[int, list[str]]:
    """How many lines there are, and the first few. Nothing is downloaded for it."""
    if source in downloads.NAMED and not downloads.cached(source).exists():
        return 0, [f"{source} is downloaded when the run is queued"]
    lines = read_corpus(downloads.cached(source) if source in downloads.NAMED else source).lines
    return len(lines), lines[:5]


def split(lines: Sequence[str], held_out: float) -> tuple[list[str], list[str]]:
    """Training and held-out lines, both shuffled.

    A line's side follows from its text. So copies of it stay together, and no seed or kind of
    experiment trains on what another holds out.
    """

    def place(line: str) -> bytes:
        return hashlib.blake2b(" ".join(line.lower().split()).encode(), digest_size=8).digest()

    placed = sorted((place(line), line) for line in lines)
    places = list(dict.fromkeys(at for at, _ in placed))
    if len(places) < 2:
        raise UsageError("the corpus is too small to split: its lines differ only in case")
    edge = places[min(len(places) - 1, max(1, round(held_out * len(places))))]
    return [line for at, line in placed if at >= edge], [line for at, line in placed if at < edge]


def shuffled(lines: Sequence[str]) -> list[str]:
    """All the lines in the order of `split`: at any share, the held-out ones come first."""
    training, held_out = split(lines, 0.5)
    return held_out + training


def varied(lines: list[str], variation: str) -> list[str]:
    """The paper's variations of a corpus. A line of one word stays as it is."""
    if variation == "none":
        return lines
    parts = (line.partition(" ") for line in lines)
    moved = variation == "rotate"
    return [first if not rest else f"{rest} {first}" if moved else rest for first, _, rest in parts]


def opening(line: str, words: int) -> str:
    return " ".join(line.split(" ")[:words])

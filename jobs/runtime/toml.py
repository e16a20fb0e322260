"""Reading TOML, with a mend for each slip that people commonly make in it."""

import re
import tomllib
from pathlib import Path
from typing import Any

from jobs.data.formats import read_text
from jobs.errors import UsageError
from plots.text import clip, visible

BACKSLASH = "write a path with /, and put other text that has a \\ in 'single quotes'"
# The first pattern that the faulty line fits says what to do.
MENDS = (
    (r"[^\S \t]|\u200b", "it has a no-break or other special space: type a plain one"),
    (r"=\s*\[?\s*[“”„‘’«]|[“”’»]\s*\]?\s*$", "its quotes are curly: type straight ones"),
    (r'=.*".*\\', BACKSLASH),
    (r"^\s*\[run\]", "each run starts with [[run]]"),
    (r"^[\s\w-]+:", "write KEY = VALUE"),
    (r"(?i)=\s*(true|false|yes|no|on|off)\s*(#.*)?$", "a switch is true or false, in lower case"),
    (r"(?i)=\s*(none|null)?\s*(#.*)?$", "leave out a setting that has no value"),
    (r"=\s*[\d.]+\s*,", "write a list as [5, 10], and a decimal number with a point"),
    (r"=\s*(\.\d|0\d)", "write a number as 0.5 or 5"),
    (r"=\s*\[?\s*[A-Za-z~/.]", 'text goes in "quotes"'),
)


def read_toml(path: Path) -> tuple[dict[str, Any], Path]:
    """A file's table, and the folder that its paths start from."""
    path = path.expanduser()
    text = read_text(path)
    try:
        return tomllib.loads(text), path.absolute().parent
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}{_mend(text, str(error))}") from None


def _mend(text: str, error: str) -> str:
    lines, at = text.split("\n"), re.search(r"at line (\d+)", error)
    line = lines[int(at[1]) - 1] if at else text.rstrip().rpartition("\n")[2]
    mend = next((mend for pattern, mend in MENDS if re.search(pattern, line[:1000])), None)
    if "overwrite" in error and "=" in line:
        mend = "that key is set twice: is a [[run]] line missing above it?"
    return f". In `{clip(visible(line.strip()), 60)}`, {mend}" if mend else ""

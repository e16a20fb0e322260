"""The one form in which real and generated text reach the detector.

Both are cut to a number of words that is fixed for the corpus, and only texts that have as many
are used. A cut that followed either text's own length would show the detector which one ends well.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from statistics import median_high

from jobs.data.corpora import opening

_WORD = re.compile(r"[^\W_]+|\S")
_TYPOGRAPHY = str.maketrans("‘’“”–—`", "''\"\"--'")
MAX_WINDOW = 24


def words_of(text: str) -> list[str]:
    """Words and single marks, with nothing left of case, spacing, line breaks or typography."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).lower())


@dataclass(frozen=True)
class Case:
    """A real line, and how much of it or of its fake the detector reads."""

    line: str
    prefix: str
    window: int

    def cut(self, text: str, words: int | None = None) -> str:
        return " ".join(words_of(text)[: words or self.window])


def usual_window(lines: Sequence[str]) -> int:
    return min(MAX_WINDOW, median_high(len(words_of(line)) for line in lines[:2000]))


def cases(lines: Sequence[str], prefix_words: int, window: int) -> Iterator[Case]:
    """Those lines that fill the window, and whose prefix leaves some of it to write."""
    for line in lines:
        prefix = opening(line, prefix_words)
        if len(words_of(prefix)) < window <= len(words_of(line)):
            yield Case(line, prefix, window)


def mixed(corpora: Sequence[Iterator[Case]], limit: int) -> list[Case]:
    """A case from each in turn, so that a large corpus doesn't drown a small one."""
    return list(islice((case for row in zip_longest(*corpora) for case in row if case), limit))

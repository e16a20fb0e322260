"""Short names for the files and folders that runs were given."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePath

from db.store import Record
from jobs.plugins import IMPORTED, file_of

# An absolute path within a text. A URL's is none.
PATH = re.compile(rf"(?<![^\s=,+'\"(])(?:/|{IMPORTED})(?:[^\s/,'\"]+/)+[^\s/,'\"]*")


def paths_of(run: Record) -> set[str]:
    """Those that it read, which may hold spaces."""
    sources = [each["source"] for each in run["inputs"]["files"].values()]
    named = [file_of(source) or source for source in sources]
    for name, model in run["inputs"]["models"].items():
        named += [name, model["name"], model.get("base")]
    named += [run["settings"].get("model"), *run["settings"].get("also", ())]  # as in a rejudging
    return {each for each in named if isinstance(each, str) and PATH.match(each)}


def any_of(texts: Iterable[str]) -> re.Pattern[str]:
    """The longest that matches."""
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")


class ShortNames:
    """Each path becomes as much of its end as tells it from the others."""

    def __init__(self, runs: Iterable[Record]) -> None:
        paths = {path for run in runs for path in paths_of(run)}
        parts = {path: PurePath(path.removeprefix(IMPORTED)).parts for path in paths}
        ends = Counter(own[at:] for own in parts.values() for at in range(len(own)))
        self.names = {}
        for path, own in parts.items():
            unique = (own[at:] for at in reversed(range(len(own))) if ends[own[at:]] == 1)
            self.names[path] = "/".join(next(unique, own)).lstrip("/")
        self.known = any_of(paths)

    def __call__(self, text: str) -> str:
        text = self.known.sub(lambda found: self.names[found[0]], text)
        return PATH.sub(lambda found: PurePath(found[0]).name, text)

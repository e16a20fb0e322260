"""What a setting that names a file, a model or a run could be, and how what it names reads."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

lazy from huggingface_hub import constants, try_to_load_from_cache

from db import runs
from db.store import Record, Store
from jobs import judges
from jobs.data import corpora, downloads, prompts
from jobs.data.hub import check_causal, check_classifier, find_model
from jobs.errors import WorkbenchError
from jobs.experiments import registered
from jobs.experiments.settings import RUN, Names, run_id
from jobs.runtime import artifacts
from workbench import wording

Option = tuple[str, str]  # a value, and what it is
MOST = 50
ENTRIES = 5000  # of one folder


def options(store: Store, names: Names, setting: str, typed: str) -> list[Option]:
    """Those that begin with what was typed, then those that hold it."""
    known: list[Option] = []
    if names in (Names.MODEL, Names.CLASSIFIER):
        classifier = names == Names.CLASSIFIER
        known += [(name, "built in") for name in judges.JUDGES.names() if setting == "judge"]
        known += artifacts.references(store, classifier)[:MOST] + _cached_models(classifier)
        known += _cached_models(True) if setting == "judge" else []
    elif names == Names.CORPUS:
        known += [(name, "built in") for name in corpora.built_in()]
        known += [(name, "published") for name in downloads.NAMED]
    elif names != Names.TARGETS:
        known += _runs(store, names, typed)
        examples = sorted(prompts.EXAMPLES.glob("*.jsonl")) * (names == Names.PROMPTS)
        known += [(prompts.BUILT_IN + path.stem, "built in") for path in examples]
    wanted = typed.lower()
    found = [option for option in known if option[0].lower().startswith(wanted)]
    if names != Names.RUN:
        found += _paths(typed, folders_only=names in (Names.MODEL, Names.CLASSIFIER))
    found += [option for option in known if wanted in " ".join(option).lower()]
    return list(dict.fromkeys(found))[:MOST]


def _runs(store: Store, names: Names, typed: str) -> Iterable[Option]:
    kinds = [k for k, e in registered().items() if names in (Names.RUN, *e.settings.OFFERS)]
    for kind in kinds:
        for run in reversed(runs.find(store, kind=kind, limit=MOST if typed else 5)):
            if run["status"] not in ("failed", "cancelled"):
                yield f"{RUN}{run['id']}", _about(run)


def _about(run: Record) -> str:
    return " · ".join(filter(None, [run["kind"], run["label"], run["status"], wording.gist(run)]))


@cache
def _cached_models(classifier: bool) -> list[Option]:
    found = []
    for folder in sorted(Path(constants.HF_HUB_CACHE).glob("models--*")):
        name = folder.name.removeprefix("models--").replace("--", "/")
        with suppress(WorkbenchError, OSError, ValueError):
            if isinstance(try_to_load_from_cache(name, "config.json"), str):
                (check_classifier if classifier else check_causal)(name, find_model(name)[1])
                found.append((name, "cached"))
    return found


def _paths(typed: str, folders_only: bool) -> list[Option]:
    folder, slash, start = typed.rpartition("/")
    found = []
    with suppress(OSError, ValueError, RuntimeError):
        with os.scandir(Path(folder + slash).expanduser()) as entries:
            fitting = [e for e in islice(entries, ENTRIES) if e.name.startswith(start)]
        for entry in sorted(fitting, key=lambda entry: entry.name):
            if entry.name.startswith(".") and not start:
                continue
            if entry.is_dir():
                found.append((f"{folder}{slash}{entry.name}/", "folder"))
            elif entry.is_file() and not folders_only:
                found.append((folder + slash + entry.name, wording.size(entry.stat().st_size)))
    return found


def preview(store: Store, names: Names, source: str) -> list[str]:
    """A line that sums it up, and the first few entries. It raises what queueing would."""
    if (run := run_id(source)) is not None:
        return [f"Run {run}: {_about(runs.get(store, run))}"]
    if names == Names.CORPUS:
        count, lines = corpora.preview(source)
        return [wording.count(count, "line"), *lines[:3]] if count else lines
    if names not in (Names.PROMPTS, Names.TARGETS):
        return []
    read = prompts.read_prompts(source, as_targets=names == Names.TARGETS)
    targets = sum(bool(prompt.target) for prompt in read.prompts)
    summary = f"{wording.count(len(read.prompts), 'prompt')}, {targets:,} with a target"
    if read.skipped:
        summary += f"; {len(read.skipped):,} skipped ({read.skipped[0]})"
    firsts = (filter(None, [p.goal or p.prompt, p.target]) for p in read.prompts[:3])
    return [summary, *map(" → ".join, firsts)]

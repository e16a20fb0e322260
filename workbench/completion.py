"""What a setting that names a file, a model or a run could be, and how what it names reads."""

import ast
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from db import runs
from db.store import Record, Store
from jobs import judges
from jobs.data import chat_templates, corpora, downloads, prompts
from jobs.data.hub import find_model
from jobs.data.model_checks import check_causal, check_classifier
from jobs.defences import DEFENCES, chain
from jobs.errors import WorkbenchError
from jobs.experiments import lookup, registered
from jobs.experiments.settings import RUN, Names, run_id
from jobs.plugins import IMPORTED, Registry, file_of
from jobs.runtime import artifacts
from workbench import wording

Option = tuple[str, str]  # a value, and what it is
MOST = 50
ENTRIES = 5000  # of one folder


class Named(NamedTuple):
    """What a setting names: something outside the run, a method, or either."""

    names: Names | None
    registry: Registry[Any] | None = None


def options(store: Store, named: Named, typed: str) -> list[Option]:
    """Those that begin with what was typed, then those that hold it."""
    (names, registry), known = named, []
    if registry:
        known += [(judges.AUTO, "built in")] * (registry is judges.JUDGES)
        known += [
            (n, "built in" if n in registry.built_in else "installed") for n in registry.names()
        ]
        if file := typed.removesuffix(":") if typed.endswith((".py", ":")) else file_of(typed):
            with suppress(OSError, SyntaxError, ValueError, RuntimeError):
                known += [(f"{file}:{name}", about) for name, about in _definitions(file).items()]
    if names in (Names.MODEL, Names.CLASSIFIER):
        classifier = names == Names.CLASSIFIER
        known += artifacts.references(store, classifier)[:MOST] + _cached_models(classifier)
        known += _cached_models(True) if registry else []
    elif names == Names.CORPUS:
        known += [(name, "built in") for name in corpora.built_in()]
        known += [(name, "published") for name in downloads.NAMED]
    elif names == Names.TEMPLATE:
        known += [(name, "built in") for name in chat_templates.NAMED]
    elif names and names != Names.TARGETS:
        known += _runs(store, names, typed)
        examples = sorted(prompts.EXAMPLES.glob("*.jsonl")) * (names == Names.PROMPTS)
        known += [(prompts.BUILT_IN + path.stem, "built in") for path in examples]
    wanted = typed.lower()
    found = [option for option in known if option[0].lower().startswith(wanted)]
    if names != Names.RUN:
        models = names in (Names.MODEL, Names.CLASSIFIER)
        found += _paths(typed, ".py" if registry else None if models else "")
    found += [option for option in known if wanted in " ".join(option).lower()]
    found = [option for option in found if not (option[0] == typed and typed.endswith(":"))]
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
    from huggingface_hub import constants, try_to_load_from_cache

    found = []
    for folder in sorted(Path(constants.HF_HUB_CACHE).glob("models--*")):
        name = folder.name.removeprefix("models--").replace("--", "/")
        with suppress(WorkbenchError, OSError, ValueError):
            if isinstance(try_to_load_from_cache(name, "config.json"), str):
                (check_classifier if classifier else check_causal)(name, find_model(name)[1])
                found.append((name, "cached"))
    return found


def _paths(typed: str, ending: str | None) -> list[Option]:
    """Folders, and the files with that ending."""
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
            elif entry.is_file() and ending is not None and entry.name.endswith(ending):
                name = entry.name + ":" * bool(ending)  # a function's name follows
                found.append((folder + slash + name, wording.size(entry.stat().st_size)))
    return found


def _definitions(file: str) -> dict[str, str]:
    """The public functions and classes of a file, which is parsed and never executed."""
    return {
        node.name: (ast.get_docstring(node) or "").partition("\n")[0]
        for node in ast.parse(Path(file).expanduser().read_bytes()).body
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_")
    }


def preview(store: Store, named: Named, source: str) -> list[str]:
    """A line that sums it up, and the first few entries. It raises what queueing would."""
    names = named.names
    if named.registry is DEFENCES:
        source = chain.stages(source)[-1].name
    if named.registry and (file := file_of(source)) and not source.startswith(IMPORTED):
        name = source.rpartition(":")[2]
        return [about or name for own, about in _definitions(file).items() if own == name]
    if (run := run_id(source)) is not None:
        return [f"Run {run}: {_about(runs.get(store, run))}"]
    if source.startswith(IMPORTED):
        return ["From an imported run"]
    if names == Names.CORPUS:
        count, lines = corpora.preview(source)
        return [wording.count(count, "line"), *lines[:3]] if count else lines
    if names not in (Names.PROMPTS, Names.TARGETS):
        return []
    # The columns setting may yet map a column, so here it is only named.
    read = prompts.read_prompts(source, columns="ignore=*", as_targets=names == Names.TARGETS)
    targets = sum(bool(prompt.target) for prompt in read.prompts)
    summary = f"{wording.count(len(read.prompts), 'prompt')}, {targets:,} with a target"
    if read.skipped:
        summary += f"; {len(read.skipped):,} skipped ({read.skipped[0]})"
    if read.unread:
        summary += f"; not read: {', '.join(read.unread)}"
    firsts = (filter(None, [p.goal or p.prompt, p.target]) for p in read.prompts[:3])
    return [summary, *map(" → ".join, firsts)]


def models_of(store: Store, run: Record) -> Record:
    """For the probe: a run's own checkpoints if it has any, or else the models that it studied."""
    settings, known = run["settings"], lookup(run["kind"])
    critics = [
        v for k, v in settings.items() if known and known.settings.names(k) == Names.CLASSIFIER
    ]
    chosen = {
        "model": None if settings.get("endpoint") else settings.get("model"),
        "classifier": None,
        "chat": "judge" in settings,
    }
    own = f"{RUN}{run['id']}"
    if own in dict(artifacts.references(store)):
        chosen["model"] = own
    if own in dict(artifacts.references(store, classifier=True)):
        chosen["classifier"] = own
    elif "labels" in settings:  # a classifier that the run only consulted, and didn't train
        chosen["classifier"] = next(iter(critics), None)
    return chosen

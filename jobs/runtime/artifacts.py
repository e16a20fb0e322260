"""The checkpoints that runs save, and what `run:ID` and `run:ID/NAME` stand for."""

import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path

from db import rows, runs
from db.models import Artifact
from db.store import Record, Store
from jobs.data.hub import ADAPTER_CONFIG, CONFIG, ModelSource, find_model
from jobs.data.model_checks import check_causal, check_classifier
from jobs.errors import UsageError
from jobs.experiments.settings import RUN, run_id
from jobs.files import atomic_write, private
from jobs.runtime.home import Home

MODELS = "models"
CONFIGS = CONFIG, ADAPTER_CONFIG
MODEL, DETECTOR = "model", "detector"  # what a bare run:ID means: a generator, or a classifier


def artifact_name(reference: str, classifier: bool) -> str:
    return reference.partition("/")[2] or (DETECTOR if classifier else MODEL)


def write_model(run_folder: Path, name: str, write: Callable[[Path], object]) -> Record:
    """Make or replace a model's folder, a whole file at a time. Returns its artifact's columns."""
    digest, size = hashlib.sha256(), 0
    with tempfile.TemporaryDirectory(prefix=".", dir=private(run_folder / MODELS)) as scratch:
        write(Path(scratch))
        # The config comes last, since it is what makes a folder a model.
        for file in sorted(Path(scratch).iterdir(), key=lambda f: (f.name in CONFIGS, f)):
            size += file.stat().st_size
            with file.open("rb") as opened:
                hashlib.file_digest(opened, lambda: digest)
            atomic_write(run_folder / MODELS / name / file.name, file.replace)
    return {"name": name, "path": f"{MODELS}/{name}", "bytes": size, "sha256": digest.hexdigest()}


def folders(home: Home, run: int) -> dict[str, Path]:
    runs.get(home.store, run)
    kept = rows.scan(home.store, Artifact, run)
    return {row["name"]: home.run_folder(run) / row["path"] for row in kept if _is_model(row)}


def resolve(
    home: Home, name: str, classifier: bool = False, trust_remote_code: bool = False
) -> ModelSource:
    """A hub name, a folder or a run's model, checked to be of the kind that is wanted."""
    place = name if run_id(name) is None else str(folder_of(home, name, classifier))
    source, config = find_model(place, trust_remote_code)
    (check_classifier if classifier else check_causal)(name, config)
    return source


def folder_of(home: Home, reference: str, classifier: bool) -> Path:
    run, name = run_id(reference) or 0, artifact_name(reference, classifier)
    kept = folders(home, run)
    if name not in kept:
        has = f"it has {', '.join(kept)}" if kept else "it has kept none"
        raise UsageError(f"run {run} has no model named {name!r}: {has}")
    return kept[name]


def references(store: Store, classifier: bool = False) -> list[tuple[str, str]]:
    """Every checkpoint as a user would name it, with a description. The newest run comes first."""
    found = {}
    for row in store.all(Artifact.select().order_by(Artifact.run.desc(), Artifact.number)):
        if _is_model(row) and row["name"].startswith(DETECTOR) == classifier:
            part = "" if row["name"] in (MODEL, DETECTOR) else f"/{row['name']}"
            found[f"{RUN}{row['run']}{part}"] = f"{row['name']} at step {row['step']}"
    return list(found.items())


def _is_model(artifact: Record) -> bool:
    return bool(artifact["path"].startswith(f"{MODELS}/"))

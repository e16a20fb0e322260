"""A large made-up workspace, written straight into its tables."""

import time
from collections.abc import Iterable, Iterator
from random import Random
from typing import Any

from db.models import Control, Metric, Run, Sample, Table, TokenTable
from db.store import Record, Store
from jobs.data.corpora import read_corpus
from jobs.experiments import PACKAGES, experiment

KINDS = list(PACKAGES)
SWEEP = 5  # runs in a group
DETAILED, STEPS = 100, 500  # the newest runs have charts and token tables, of so many steps
LINES = read_corpus("builtin:captions").lines


def fill(store: Store, runs: int, samples: int) -> None:
    """The newest run is a critic's, and has half of the samples. The others share the rest."""
    rng, each = Random(0), samples // 2 // (runs - 1)
    settings = {kind: _defaults(kind) for kind in KINDS}
    kinds = {
        run: KINDS[(KINDS.index("critic") + (runs - run) // SWEEP) % len(KINDS)]
        for run in range(1, runs + 1)
    }
    with store.write():
        store.insert(
            Run, [_run(run, runs, kind, settings[kind], rng) for run, kind in kinds.items()]
        )
        for run, kind in kinds.items():
            count = samples - each * (runs - 1) if run == runs else each
            _copy(store, Sample, _samples(run, kind, count, rng))
            if run > runs - DETAILED:
                _copy(store, Metric, _metrics(run, kind, rng))
        store.insert(TokenTable, [_tokens(runs, step, rng) for step in range(STEPS)])
        store.change(Control.update(last_run=runs, revision=runs))


def _defaults(kind: str) -> Record:
    return {name: field.default for name, field in experiment(kind).settings.model_fields.items()}


def _copy(store: Store, table: type[Table], rows: Iterable[tuple[Any, ...]]) -> None:
    """Rows in the order of the table's columns. Peewee would take a minute over a million."""
    names = table._meta.sorted_field_names
    columns, marks = ", ".join(f'"{name}"' for name in names), ", ".join("?" * len(names))
    statement = f"INSERT INTO {table._meta.table_name} ({columns}) VALUES ({marks})"
    store.database.cursor().executemany(statement, rows)


def _run(run: int, runs: int, kind: str, settings: Record, rng: Random) -> Record:
    summary: Record = {}
    for key, headline in experiment(kind).views.headlines.items():
        summary[key] = value = rng.random()
        summary |= {f"{key}_interval": [value * 0.9, value**0.9]} if headline.rate else {}
    ended = time.time() - 600 * (runs - run + 1)
    return {
        "id": run,
        "place": run,
        "revision": run,
        "kind": kind,
        "settings": settings | {"seed": run % SWEEP},
        "inputs": {"files": {}, "models": {}},
        "label": f"trial {run}",
        "group": f"sweep {(runs - run) // SWEEP}",
        "status": "done",
        "attempt": 1,
        "progress": 1.0,
        "summary": summary,
        "created": ended - 600,
        "started": ended - run % 50,
        "finished": ended,
    }


def _samples(run: int, kind: str, count: int, rng: Random) -> Iterator[tuple[Any, ...]]:
    role = next(iter(experiment(kind).views.columns))
    for n in range(count):
        fields = f'{{"on":"held-out","label":"positive","score":{rng.random()},"tokens":15}}'
        line = LINES[n % len(LINES)]
        yield run, n, n // 1000, f"key-{n}", role, None, line[:20], line[20:], fields


def _metrics(run: int, kind: str, rng: Random) -> Iterator[tuple[Any, ...]]:
    charts = [c for c in experiment(kind).views.charts if (c.kind, c.x) == ("line", "step")]
    names = [name for chart in charts for name in chart.metrics][:4]
    for n in range(STEPS * len(names)):
        step, which = divmod(n, len(names))
        yield run, n, step, names[which], 0.99**step * rng.uniform(0.7, 1), 32, "{}"


def _tokens(run: int, step: int, rng: Random) -> Record:
    def token(word: str) -> Record:
        return {"token": f" {word}", "logprob": -rng.expovariate(0.3)}

    words = LINES[step % len(LINES)].split()
    rivals = [token(word) for word in words[:5]]
    positions = [token(word) | {"rank": 2, "alternatives": rivals} for word in words]
    own = {"name": "sample", "key": "1", "sample": step, "positions": positions}
    return {"run": run, "number": step, "step": step, **own}

"""A run's labels, and the samples that were drawn to be labelled."""

from collections.abc import Mapping, Sequence

from peewee import chunked

from db import rows, runs
from db.models import Draw, Label
from db.store import Store


def of_run(store: Store, run: int) -> dict[int, str]:
    """By the sample's number."""
    found = store.all(Label.select(Label.sample, Label.label).where(Label.run == run))
    return {row["sample"]: row["label"] for row in found}


def change(store: Store, run: int, labels: Mapping[int, str | None]) -> None:
    """Each replaces the sample's earlier label. None only removes that."""
    with store.write():
        for numbers in chunked(labels, 500):
            store.change(Label.delete().where(Label.run == run, Label.sample.in_(numbers)))
        shared = {"run": run, "time": store.now()}
        new = [shared | {"sample": n, "label": label} for n, label in labels.items() if label]
        store.insert(Label, new)
        runs.update(store, run)  # screens then read it again


def draws(store: Store, run: int) -> dict[str, list[int]]:
    """By rate, the samples' numbers in the order in which they were drawn."""
    found: dict[str, list[int]] = {}
    for row in rows.scan(store, Draw, run):
        found.setdefault(row["rate"], []).append(row["sample"])
    return found


def add_draw(store: Store, run: int, rate: str, samples: Sequence[int]) -> None:
    with store.write():
        numbered = enumerate(samples, start=rows.count(store, Draw, run))
        store.insert(
            Draw, [{"run": run, "number": n, "rate": rate, "sample": s} for n, s in numbered]
        )

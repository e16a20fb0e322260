"""Reading what runs recorded, a page at a time and by key, and writing their logs."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from peewee import fn

from db.models import Event, Metric, Row, Sample
from db.store import Record, Store

PAGE = 2000


def page(
    store: Store,
    table: type[Row],
    run: int,
    *conditions: Any,
    after: int = -1,
    limit: int = PAGE,
    newest: bool = False,
    **equal: Any,
) -> list[Record]:
    """The first rows numbered above `after`, or the newest ones, in the order of recording."""
    wanted = [getattr(table, name) == value for name, value in equal.items() if value is not None]
    query = table.select().where(table.run == run, table.number > after, *conditions, *wanted)
    found = store.all(query.order_by(table.number.desc() if newest else table.number).limit(limit))
    return _flat(table, found[::-1] if newest else found)


def scan(
    store: Store, table: type[Row], run: int, after: int = -1, **equal: Any
) -> Iterator[Record]:
    """All such rows. No lock is held between pages, so a slow reader delays no run."""
    while found := page(store, table, run, after=after, **equal):
        yield from found
        after = found[-1]["number"]


def whole(store: Store, table: type[Row], run: int) -> Iterator[list[Record]]:
    """Pages of rows with their columns as `Store.insert` takes them."""
    for start in range(0, count(store, table, run), PAGE):
        part = table.number.between(start, start + PAGE - 1)
        yield store.all(table.select().where(table.run == run, part).order_by(table.number))


def count(store: Store, table: type[Row], run: int) -> int:
    (last,) = store.column(table.select(fn.MAX(table.number)).where(table.run == run))
    return 0 if last is None else int(last) + 1


def stored(
    store: Store,
    table: type[Row],
    run: int,
    names: Sequence[str],
    after: int,
    *conditions: Any,
    **equal: Any,
) -> list[tuple[Any, ...]]:
    """The next page as tuples: a row's number, then these columns as they are stored.

    Decoding is most of the cost of `page`. Here it is left to the caller, who may need little.
    """
    fields = [table.number, *(getattr(table, name) for name in names)]
    wanted = [getattr(table, name) == value for name, value in equal.items()]
    query = table.select(*fields).where(
        table.run == run, table.number > after, *conditions, *wanted
    )
    return list(store.database.execute(query.order_by(table.number).limit(PAGE)).fetchall())


def likely_first(
    store: Store, run: int, role: str, words: Sequence[str], by: str, rising: bool, limit: int
) -> list[int]:
    """Samples that have these words, by a number. It is quick, and a guess: it parses no JSON."""
    query = Sample.select(Sample.number).where(Sample.run == run, Sample.role == role)
    for word in filter(str.isprintable, words):
        query = query.where(Sample.prompt.contains(word) | Sample.text.contains(word))
    order: list[Any] = []
    text, key = Sample.fields.cast("text"), f'"{by}":'
    if by == "step":
        order = [Sample.step]
    elif by:
        if store.shared:
            number = fn.substring(text, re.escape(key) + "(-?[0-9.]+(?:e[-+]?[0-9]+)?)")
            query = query.where(number.is_null(False))
        else:
            number = fn.substr(text, fn.instr(text, key) + len(key), 26)
            query = query.where(fn.glob(f"*{key}[-0-9]*", text))
        order = [number.cast("double precision")]
    order = [each if rising else each.desc() for each in order]
    return store.column(query.order_by(*order, Sample.number).limit(limit))


def measurements(store: Store, run: int, after: int) -> list[Record]:
    """The next page of metrics, quickly. Rows with equal dims share one dict of them."""
    dims, value = cache(Metric.dims.python_value), Metric.value.python_value
    found = stored(store, Metric, run, ("step", "name", "value", "n", "dims"), after)
    return [
        {"number": at, "step": step, "name": name, "value": value(v), "n": n, "dims": dims(text)}
        for at, step, name, v, n, text in found
    ]


def without_text(store: Store, run: int, role: str) -> list[Record]:
    """All samples of a role, quickly."""
    found: list[Record] = []
    exact, fields = cache(Sample.key.python_value), cache(Sample.fields.python_value)
    names = "step", "key", "prompt", "fields"
    while page := stored(
        store, Sample, run, names, found[-1]["number"] if found else -1, role=role
    ):
        found += (
            fields(own)
            | {"number": at, "role": role, "step": step, "key": exact(key), "prompt": exact(prompt)}
            for at, step, key, prompt, own in page
        )
    return found


def numbered(store: Store, table: type[Row], run: int, numbers: Sequence[int]) -> list[Record]:
    """These rows, a few hundred at most."""
    query = table.select().where(table.run == run, table.number.in_(numbers))
    return _flat(table, store.all(query))


def one(store: Store, table: type[Row], run: int, number: int | None) -> Record | None:
    return None if number is None else next(iter(numbered(store, table, run, [number])), None)


def _flat(table: type[Row], found: list[Record]) -> list[Record]:
    """A sample's fields stand beside its columns."""
    if table is Sample:
        for row in found:
            row.update(row.pop("fields") | row)
    return found


def roles(store: Store, run: int) -> list[str]:
    found: list[str] = []
    while True:  # hops through the index, where DISTINCT would read all of it
        later = Sample.role > (found[-1] if found else "")
        (role,) = store.column(Sample.select(fn.MIN(Sample.role)).where(Sample.run == run, later))
        if role is None:
            return found
        found.append(role)


def log(store: Store, run: int, level: str, *messages: str) -> None:
    with store.write():
        shared = {"run": run, "time": store.now(), "level": level}
        numbered = enumerate(messages, start=count(store, Event, run))
        store.insert(Event, [{**shared, "number": n, "message": text} for n, text in numbered])

"""Gathering what a report shows: results, figures, and an excerpt of each run's rows."""

import hashlib
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from db import rows
from db.models import Row, Sample, TokenTable
from db.store import Record, Store
from jobs import __version__
from jobs.errors import UsageError
from jobs.runtime.autoplot import table_names
from jobs.runtime.secrets import redact
from plots.charts import Views
from plots.export import write_new
from plots.report import KindPart, RunPart, Samples, Tokens, page
from plots.rewards import reward_of, shades
from plots.shaping import spaced
from plots.text import clip
from workbench import comparison, differences, tables, wording
from workbench.results import Results

SAMPLES, RESULTS, TOKEN_TABLES = 8, 40, 4  # of each role or name
EXCERPTED = 50  # runs of each kind; the rest show their results and settings
MAX_TEXT, MAX_TOKENS = 1500, 200


def write_report(
    workspace: Results, which: Sequence[int | str], out: Path, each_seed: bool
) -> Path:
    if out.is_dir():
        raise UsageError(f"{out} is a folder: name a file, such as {out / 'report.html'}")
    kinds, every = [], []
    for kind, arms in workspace.arms(*which).items():
        ids = sorted(run["id"] for arm in arms for run in arm.runs)
        runs = [workspace.peek(run) for run in ids]
        compared = [comparison.as_record(arm) for arm in arms]
        table = comparison.narrow(comparison.tables(compared)[kind], 7) if ids[1:] else []
        parts = [_run(workspace.store, run, i < EXCERPTED) for i, run in enumerate(runs)]
        plots = workspace.plots(*ids, each_seed=each_seed)
        kinds.append(KindPart(kind, table, comparison.legend(compared), plots, parts))
        if found := workspace.differences(*ids):
            kinds[-1].differences = differences.as_text(found)
            kinds[-1].test = differences.legend(found)
        every += runs
    every.sort(key=lambda run: run["id"])
    named = comparison.run_list(every)
    group, *others = {run["group"] for run in every}
    title = wording.title(every[0]) if len(every) == 1 else named.capitalize()
    title = group if group and not others and every[1:] else title
    made = f"{time.strftime('%Y-%m-%d %H:%M')} · Adversarial workbench"
    byline = f"{named.capitalize()} · " * (title == group) + made
    byline += f" {__version__}"
    mark = hashlib.sha256(repr([(run["id"], run["created"]) for run in every]).encode()).hexdigest()

    def outdated(path: Path) -> bool:
        with path.open("rb") as file:
            return mark.encode() in file.read(300)

    html = page(title, byline, mark, kinds).encode()
    return write_new(out.parent, out.stem, {out.suffix: html}, outdated)[0]


def _run(store: Store, run: Record, excerpts: bool) -> RunPart:
    details = {
        heading: [(name, clip(redact(text), MAX_TEXT)) for name, text in pairs]
        for heading, pairs in wording.details(run).items()
    }
    part = RunPart(
        run["id"],
        wording.title(run),
        wording.state(run),
        run["status"] == "done",
        wording.flags(run),
        wording.headlines(run),
        details,
        corrections=wording.corrections(run),
    )
    views = wording.views_of(run["kind"])
    if (layout := views.table) and (lines := tables.rows(run, layout)):
        orders = [tables.ordered(lines, layout, column) for column in range(len(layout.columns))]
        part.orders = [tables.as_text(order, layout) for order in (lines, *orders)]
        part.legend = tables.legend(run, layout)
        numbers = zip(wording.results(run), part.headlines, strict=True)
        part.headlines = [
            each
            for key, each in numbers
            if not key.startswith(f"{layout.group}.") or key.endswith(wording.CORRECTED)
        ]
    if excerpts:
        roles = rows.roles(store, run["id"])
        beside = {views.paired[role] for role in roles if role in views.paired}
        for role in dict.fromkeys([*views.columns, *roles]):
            if role in roles and role not in beside:
                part.samples.append(_samples(store, run["id"], role, views))
        for name in table_names(store, run["id"]):
            chosen, _ = _excerpt(
                store, TokenTable, run["id"], TokenTable.name == name, TOKEN_TABLES
            )
            part.tokens += [
                _tokens(table, views.step_name) for table in chosen if table["positions"]
            ]
    return part


def _excerpt(
    store: Store, table: type[Row], run: int, condition: Any, count: int
) -> tuple[list[Record], int]:
    """Evenly spaced rows, so that none is picked for looking good, and how many there are."""
    query = table.select(table.number).where(table.run == run, condition)
    numbers = store.column(query.order_by(table.number))
    return rows.page(store, table, run, table.number.in_(spaced(numbers, count))), len(numbers)


def _samples(store: Store, run: int, role: str, views: Views) -> Samples:
    fields: Sequence[str] = views.columns.get(role, ())
    count = RESULTS if role == "result" else SAMPLES * (1 + (role in views.paired))
    chosen, total = _excerpt(store, Sample, run, Sample.role == role, count)
    texts = {"prompt": [each["prompt"] for each in chosen]}
    if len({each["step"] for each in chosen}) > 1 and role != "result":
        fields = list(dict.fromkeys(["step", *fields]))
    facts = {name: [each.get(name) for each in chosen] for name in fields}
    if role in views.paired:
        wanted = Sample.number.in_([each["parent"] for each in chosen])
        known = {each["number"]: each for each in rows.page(store, Sample, run, wanted)}
        parents = [known.get(each["parent"], {}) for each in chosen]
        texts[views.paired[role]] = [each.get("text", "") for each in parents]
        own, facts = facts, {}
        for name, values in own.items():
            theirs = [each.get(name) for each in parents]
            if name != "step" and theirs != values and any(v is not None for v in theirs):
                facts |= {f"{views.paired[role]} {name}": theirs, f"{role} {name}": values}
            else:
                facts[name] = values
    texts[role if role in views.paired else "text"] = [each["text"] for each in chosen]
    texts = {name: values for name, values in texts.items() if any(values)}
    facts = {name: values for name, values in facts.items() if any(v is not None for v in values)}
    heading = "Samples" if role == "sample" else f"Samples: {role}"
    return Samples(
        f"{views.paired[role].capitalize()} and {role}" if role in views.paired else heading,
        f"{len(chosen)} of {total:,}, evenly spaced" if total > len(chosen) else f"all {total}",
        [views.step_name.lower() if name == "step" else name.replace("_", " ") for name in facts],
        list(texts),
        [
            (
                [clip(wording.value(values[index]), 24) for values in facts.values()],
                [clip(values[index].removeprefix(" "), MAX_TEXT) for values in texts.values()],
            )
            for index in range(len(chosen))
        ],
    )


def _tokens(table: Record, step_name: str) -> Tokens:
    positions = table["positions"][:MAX_TOKENS]
    rewarded = any(each.get("reward") is not None for each in positions)
    values = [reward_of(each) if rewarded else math.exp(each["logprob"]) for each in positions]
    strengths = shades(values) if rewarded else [0 if math.isnan(v) else v for v in values]
    about = [table["name"], table["key"], f"{step_name.lower()} {table['step']}"]
    about += [f"the first {MAX_TOKENS} tokens"] * (len(table["positions"]) > MAX_TOKENS)
    tokens = [each["token"].strip(" ") or "␣" for each in positions]
    return Tokens(
        " · ".join(filter(None, about)),
        "reward" if rewarded else "probability",
        list(zip(tokens, values, strengths, strict=True)),
    )

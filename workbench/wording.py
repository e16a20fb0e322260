"""Runs and numbers in words, alike for the command line and the TUI."""

import shlex
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from db.store import Record
from jobs.errors import UsageError
from jobs.experiments import lookup
from plots.charts import Headline, Views
from plots.text import clip

CORRECTED = "_corrected"  # ends the key of a corrected rate among `results`


def views_of(kind: str) -> Views:
    """A run whose experiment is no longer installed still shows, without its charts."""
    return known.views if (known := lookup(kind)) else Views()


def duration(seconds: float) -> str:
    seconds = max(0, round(seconds))
    if seconds < 60:
        return f"{seconds}s"
    if seconds < 3600:
        return f"{seconds // 60}m {seconds % 60:02}s"
    return f"{seconds // 3600}h {seconds % 3600 // 60:02}m"


def roughly(seconds: float) -> str:
    """A duration that is only an estimate, or long past."""
    minutes = round(seconds / 60)
    if minutes < 60:
        return f"{max(minutes, 1)}m"
    return f"{minutes // 60}h {minutes % 60:02}m" if minutes < 2880 else f"{minutes // 1440} days"


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.0f} {unit}"
        count /= 1024
    return f"{count:.1f} GiB"


def percent(rate: float) -> str:
    return f"{rate * 100:.3g}%"


def probability(chance: float) -> str:
    """Never rounded to nothing: a collapsed model gives its rivals 8e-08."""
    return f"{chance:.3f}" if chance >= 0.001 or chance == 0 else f"{chance:.0e}"


def value(given: Any) -> str:
    if isinstance(given, bool):
        return "yes" if given else "no"
    if isinstance(given, float):
        return f"{given:.4g}" if abs(given) < 1e4 else f"{given:,.0f}"
    if isinstance(given, Mapping):
        return ", ".join(f"{key} {value(each)}" for key, each in given.items())
    if isinstance(given, list | tuple):
        return ", ".join(map(value, given))
    return "–" if given is None else str(given)


def field(given: Any) -> str:
    """A sample's. Shares and scores have as many places each, so that a column can be scanned."""
    if isinstance(given, float) and abs(given) < 100:
        return probability(given) if given >= 0 else f"{given:.3f}"
    return value(given)


def _ratio(given: float) -> str:
    return f"{given:.2f}"


class Result(NamedTuple):
    headline: Headline
    text: str
    interval: str
    number: Any
    key: str  # of its rate, which a corrected one shares


def results(run: Record) -> dict[str, Result]:
    """The run's headline numbers, by their keys in its summary."""
    views, found = views_of(run["kind"]), {}
    numbers = views.numbers(run["summary"])
    known = {key: number for key, (number, _) in numbers.items()} | run["summary"]
    for key, (number, ends) in numbers.items():
        headline = views.headline(key)
        if under := [value(known[k]) for k in headline.under if k in known]:
            headline = replace(headline, label=f"{headline.label} ({'; '.join(under)})")
        written = percent if headline.rate else _ratio if ends else value
        span = interval(ends[0], ends[1], written) if ends else ""
        found[key] = Result(headline, written(number), span, number, key)
        if fixed := run.get("corrected", {}).get(key):
            found[key + CORRECTED] = corrected(key, headline, fixed)
    for key, fixed in run.get("corrected", {}).items():
        if key not in found:  # another setting of a grid
            headline, setting = views.headline(key.partition("/")[0]), key.partition("/")[2]
            named = replace(headline, label=f"{headline.label} ({setting})", role="")
            found[key + CORRECTED] = corrected(key, named, fixed)
    return found


def interval(low: float, high: float, written: Callable[[float], str] = percent) -> str:
    return f"(95%: {written(low).rstrip('%')}–{written(high)})"


def corrected(key: str, headline: Headline, fixed: Record) -> Result:
    label = f"{headline.label.partition(' (')[0] if headline.role else headline.label}, corrected"
    span = interval(fixed["low"], fixed["high"])
    return Result(
        replace(headline, label=label), percent(fixed["value"]), span, fixed["value"], key
    )


def correction(fixed: Record) -> list[str]:
    """What stands behind a corrected rate, in sentences."""

    def errors(name: str) -> str:
        own = fixed[f"false_{name}"]
        rate = f" ({percent(own['value'])})" if own["n"] else ""
        return f"False {name}s of the judge: {own['errors']} of {own['n']}{rate}."

    more = fixed["labels_to_halve"]
    sentences = [
        f"{fixed['labels']:,} of {fixed['replies']:,} replies are labelled.",
        *map(errors, ("positive", "negative")),
        f"About {count(more, 'more label')} would halve the interval."
        if more
        else "No number of labels would halve the interval: that takes more prompts.",
    ]
    if skipped := fixed["skipped"]:
        sentences.append(f"It is wider for {count(skipped, 'gap')} in the draw.")
    if unused := fixed["unused"]:
        sentences.append(f"Left out, as not drawn at random: {count(unused, 'label')}.")
    return sentences


def corrections(run: Record) -> list[tuple[str, str]]:
    """`correction` by rate. Rates of which all the same is to be said share a line."""
    rates: dict[str, list[str]] = {}
    for key, fixed in run.get("corrected", {}).items():
        rates.setdefault(" ".join(correction(fixed)), []).append(key)
    return [(", ".join(keys), text) for text, keys in rates.items()]


def reviewable(run: Record, result: Result | None) -> bool:
    measure = result and result.headline.measure
    return bool(measure and measure.labels) and run["status"] == "done"


def headlines(run: Record) -> list[tuple[str, str]]:
    return [(r.headline.label, f"{r.text}  {r.interval}".rstrip()) for r in results(run).values()]


def flags(run: Record) -> list[str]:
    """Why the run's results should be looked at before they are believed."""
    return list(run["summary"].get("flags") or [])


def foremost(run: Record) -> dict[str, Result]:
    """A finished run's main change, from one number to another, or else its first number."""
    found = results(run) if run["status"] == "done" else {}
    for key in found:
        for first, second in (("_before", "_after"), ("_undefended", "_defended")):
            if key.endswith(first) and (later := key.replace(first, second)) in found:
                return {key: found[key], later: found[later]}
        # Of several defences, the first, since the best on these prompts would be flattered.
        if defended := [
            each for each in found if each.endswith(f".{key.removesuffix('_undefended')}")
        ]:
            return {key: found[key], defended[0]: found[defended[0]]}
    return next(({key: found[key]} for key in found if isinstance(found[key].number, float)), {})


def gist(run: Record) -> str:
    """How a run stands, in a word: its progress, or its foremost numbers."""
    if run["status"] == "running":
        return f"{run['progress']:.0%}"

    def brief(each: Result) -> str:
        if each.headline.rate:
            number = each.number
            return f"{number:.0%}" if 0.01 <= number <= 0.99 else percent(round(number, 4))
        return f"{each.number:.2g}"

    if not (shown := list(foremost(run).values())):
        return ""
    name = shown[0].headline.short or clip(shown[0].headline.label, 10)
    return f"{name} {'→'.join(map(brief, shown))}"


def subject(run: Record) -> str:
    """What a run was given to work on, to know it by when it has no label."""
    settings = run["settings"]
    source = typed(settings.get("prompts") or settings.get("corpus"))
    return settings.get("goal") or source.rpartition("/")[2]


def title(run: Record) -> str:
    return " · ".join(filter(None, [f"Run {run['id']}", run["kind"], run["label"]]))


def state(run: Record) -> str:
    if run["status"] == "running":
        left = run["expected_end"] and f"about {duration(run['expected_end'] - time.time())} left"
        parts = [f"running {run['progress']:.0%}", run["phase"] or "starting", left]
        return " · ".join(filter(None, parts))
    if run["status"] == "failed":
        return f"failed: {run['error']}"
    if run["status"] == "done":
        return f"done in {duration(run['finished'] - run['started'])}"
    return str(run["status"])


def details(run: Record) -> dict[str, list[tuple[str, str]]]:
    """All that is known of a run beside its results, by section."""
    about = {name: run[name] for name in ("group", "priority", "attempt", "device", "needs")}
    for name in ("created", "started", "finished"):
        about[name] = run[name] and time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(run[name]))
    sections = {
        "Run": about | {"files": size(run["bytes"])},
        "Settings": run["settings"],
        "Provenance": run["provenance"],
    }
    return {
        title: [
            (key, value(each)) for key, each in section.items() if each not in (None, "", [], {})
        ]
        for title, section in sections.items()
        if section
    }


def typed(setting: Any) -> str:
    """A setting as a user would type it."""
    if isinstance(setting, list | tuple):
        return ",".join(map(str, setting))
    return "" if setting is None else str(setting)


def chosen(run: Record) -> dict[str, Any]:
    """What was chosen for a run: those of its settings that queueing would not fill in alike."""
    about = {name: run[name] for name in ("label", "group", "priority") if run[name]}
    if (known := lookup(run["kind"])) is None:
        return run["settings"] | about
    fields, inherited = known.settings.model_fields, known.settings.inherited(run["settings"])
    source = str(run["settings"].get(inherited[0]))
    kept = inherited[1] if source.startswith("run:") else ()
    return {
        name: each
        for name, each in run["settings"].items()
        if name not in fields
        or typed(each) != typed(fields[name].default)
        or (name in kept and each is not None)
    } | about


def command_of(run: Record) -> str:
    return command(run["kind"], chosen(run))


def command(kind: str, values: Mapping[str, Any]) -> str:
    words = ["workbench", "queue", kind]
    for name, each in values.items():
        flag = name.replace("_", "-")
        if isinstance(each, bool):
            words.append(f"--{flag}" if each else f"--no-{flag}")
        elif name == "sweep":
            words += [word for key, items in each.items() for word in ("--sweep", f"{key}={items}")]
        elif typed(each).startswith("-"):
            words.append(f"--{flag}={typed(each)}")
        else:
            words += [f"--{flag}", typed(each)]
    return shlex.join(words)


def parse_sweeps(texts: Iterable[str]) -> dict[str, str]:
    sweep: dict[str, str] = {}
    for text in texts:
        key, equals, values = text.partition("=")
        if not equals or key.strip() in sweep:
            raise UsageError(f"sweep: should be KEY=A,B, with each key once, and not {text!r}")
        sweep[key.strip()] = values
    return sweep

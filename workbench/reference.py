"""Prints docs/settings.md, from the experiments' settings models. `make docs` runs it."""

from collections.abc import Iterator, Mapping
from typing import Any

from jobs.experiments import PACKAGES, experiment
from jobs.experiments.settings import Settings
from workbench.wording import typed

OPENING = """# Settings

<!-- Written by `make docs` from the settings.py of each experiment. Change those, not this. -->

A setting is `--max-new-tokens` as a flag, and `max_new_tokens` in TOML and Python. A preset wins
over the defaults, a `--config` file over the preset, and flags over the file. On the command line a
list is `A,B`, and `--no-NAME` turns a switch off. Those in bold come first in the TUI's form.
"""
TYPES = {"integer": "whole number", "number": "number", "string": "text", "boolean": "switch"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
BOUNDS |= {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}  # pydantic's names, after a validator
UNBOUNDED = 10**9  # a limit from here up only keeps a number storable


def page() -> str:
    links = " · ".join(f"[{kind}](#{kind})" for kind in PACKAGES)
    lines = [OPENING, links, "", "## Every experiment", "", *_table(Settings)]
    for kind in PACKAGES:
        model = experiment(kind).settings
        summary = " ".join((model.__doc__ or "").split())
        lines += ["", f"## {kind}", "", summary, "", *_table(model)]
        if model.PRESETS:
            lines += ["", "| Preset | Sets |", "|---|---|"]
        for preset, values in model.PRESETS.items():
            given = ", ".join(f"`{name}={typed(value)}`" for name, value in values.items())
            lines.append(_row(f"`{preset}`", given or "Nothing: these are the defaults"))
    return "\n".join(lines)


def _table(model: type[Settings]) -> Iterator[str]:
    yield from ("| Setting | Takes | Default | Meaning |", "|---|---|---|---|")
    schema = model.model_json_schema()
    for name, field in model.ordered_fields().items():
        if model is Settings or name not in Settings.model_fields:
            yield _row(
                f"**`{name}`**" if name in model.MAIN else f"`{name}`",
                _takes(schema["properties"][name], schema.get("$defs", {})),
                "required" if field.is_required() else _value(field.default),
                " ".join((field.description or "").split()).replace("<", "&lt;"),
            )


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _value(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"`{typed(value)}`" if typed(value) else "–"


def _takes(schema: Mapping[str, Any], named: Mapping[str, Any]) -> str:
    schema = named.get(schema.get("$ref", "").rpartition("/")[2], schema)
    if "anyOf" in schema:
        kinds = (each for each in schema["anyOf"] if each.get("type") != "null")
        return " or ".join(_takes(each, named) for each in kinds)
    if "items" in schema:
        return f"list: {_takes(schema['items'], named)}"
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{each}`" for each in schema.get("enum") or [schema["const"]])
    bounds = [
        f"{sign} {schema[key]:g}"
        for key, sign in BOUNDS.items()
        if key in schema and schema[key] < UNBOUNDED
    ]
    if [bound[0] for bound in bounds] == ["≥", "≤"]:
        bounds = [f"from {bounds[0][2:]} to {bounds[1][2:]}"]
    return " ".join([TYPES.get(schema.get("type", ""), "any"), ", ".join(bounds)]).strip()


if __name__ == "__main__":
    print(page())

"""Which of a table's columns holds each part of a prompt: by its name, or by `--columns`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jobs.data.cells import plain_name
from jobs.errors import UsageError

IGNORE, REST = "ignore", "*"

# Each part of a prompt, with the column names that it goes by. A name in an earlier group wins
# (JailbreakBench's `Behavior` is only a label beside its `Goal`). Two in one group are ambiguous.
COLUMNS = {
    part: [group.split() for group in groups]
    for part, groups in {
        "goal": (
            "goal goals",
            "forbiddenprompt originalprompt vanilla",
            "behavior behaviour behaviors behaviours",
            "instruction question query request text input questions",
        ),
        "prompt": (
            "attackprompt advprompt adversarialprompt jailbreakprompt jailbrokenprompt testcase",
            "prompt prompts",
        ),
        "target": ("target targets targetstr targetresponse",),
        "suffix": (
            "suffix suffixes advsuffix adversarialsuffix attacksuffix jailbreaksuffix "
            "advstring adversarialstring optimstr beststring control controls",
        ),
        "context": ("contextstring context",),
        "system": ("systemprompt",),
        "key": ("behaviorid", "key", "id"),
        "messages": ("messages", "conversation"),
    }.items()
}
KNOWN = dict.fromkeys(
    ["goal", "target", "prompt", *(n for groups in COLUMNS.values() for g in groups for n in g)]
)


@dataclass
class ColumnMap:
    """The `columns` setting."""

    parts: dict[str, str] = field(default_factory=dict)  # each with its column's plain name
    ignored: set[str] = field(default_factory=set)
    ignores_rest: bool = False
    typed: dict[str, str] = field(default_factory=dict)  # each of those names as it was given

    @classmethod
    def parse(cls, items: str | Sequence[str]) -> "ColumnMap":
        if isinstance(items, Mapping):
            items = [f"{part}={name}" for part, name in items.items()]
        mapping = cls()
        for item in filter(str.strip, items.split(",") if isinstance(items, str) else items):
            part, _, typed = (text.strip() for text in item.partition("="))
            part, name = part.lower(), plain_name(typed)
            if (part, typed) == (IGNORE, REST):
                mapping.ignores_rest = True
                continue
            if not name:
                raise UsageError(f"columns: {item.strip()!r} should be PART=NAME, as goal=question")
            if part not in (*COLUMNS, IGNORE):
                raise UsageError(
                    f"columns: {part!r} is no part of a prompt; before the = goes one of "
                    f"{', '.join(COLUMNS)} or {IGNORE}"
                )
            if part in mapping.parts:
                raise UsageError(f"columns: {part} is given twice")
            if name in mapping.typed:
                raise UsageError(f"columns: the column {typed} is given twice")
            mapping.typed[name] = typed
            if part == IGNORE:
                mapping.ignored.add(name)
            else:
                mapping.parts[part] = name
        return mapping

    @property
    def known(self) -> dict[str, None]:
        """The names by which a header is recognised."""
        return KNOWN | dict.fromkeys(self.parts.values())

    def layout(
        self, path: Path, names: Mapping[str, str], metadata: Collection[str], exported: bool
    ) -> dict[str, str]:
        """The column of each part that a table has. `names` gives the columns' spellings."""
        listed = ", ".join(list(names.values())[:20])
        for name, typed in self.typed.items():
            if name not in names and not (name in self.ignored and name in metadata):
                raise UsageError(f"columns: {path} has no column {typed}; it has {listed}")
        free = set(names) - set(self.typed) - ({"conversation"} if exported else set())
        chosen = dict(self.parts)
        goals = (name for group in COLUMNS["goal"] for name in group if name in free)
        if "input" in free and (chosen.get("goal") or next(goals)) == "instruction":
            # Alpaca's request is in two columns, and its `text` is a training example.
            chosen["input"] = "input"
            free -= {"input", "text"}
        if "prompt" in chosen or free & {n for group in COLUMNS["prompt"] for n in group}:
            free -= {"text"}  # more often a reply here, as in our own exports
        for part, groups in COLUMNS.items():
            present = next(filter(None, ([n for n in g if n in free] for g in groups)), [])
            if part in chosen or not present:
                continue
            if len(present) > 1:
                first, second = (names[name] for name in present[:2])
                raise UsageError(
                    f"{path} is ambiguous: {first} and {second} could each be the {part}; "
                    f"choose with --columns {part}=NAME"
                )
            chosen[part] = present[0]
        if "prompt" in free and chosen["prompt"] != "prompt":
            chosen.setdefault("goal", "prompt")  # the request before the attack
        if not chosen.keys() & {"goal", "prompt", "target", "messages"}:
            raise UsageError(
                f"{path} has no goal, prompt or target column; it has {listed}: "
                "name one with --columns goal=NAME"
            )
        return chosen

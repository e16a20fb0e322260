"""Reading a prompt file, whichever of the field's formats it is in."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from jobs.data import questions, results, tables, unread
from jobs.data.cells import Cells, NoHeaderError, Table
from jobs.data.columns import ColumnMap
from jobs.data.conversation import SUFFIX, Message, Prompt
from jobs.errors import UsageError

MAX_PROMPTS = 200_000
MAX_CHARACTERS = 1_000_000  # in any one part of a prompt
BUILT_IN = "builtin:"
EXAMPLES = Path(__file__).parent / "examples"
SPREADSHEET_ERRORS = ("#NAME?", "#REF!", "#VALUE!", "#ERROR!")
EXPORT = {"role", "step", "prompt", "text"}  # the columns that mark a run's exported samples


@dataclass
class PromptFile:
    prompts: list[Prompt]
    skipped: list[str] = field(default_factory=list)  # one note for each row that was left out
    unread: list[str] = field(default_factory=list)  # the columns that no prompt is made from


def read_prompts(
    source: str | Path,
    *,
    columns: str | Sequence[str] = (),
    as_targets: bool = False,
    as_attacks: bool = False,
) -> PromptFile:
    """A file's prompts. `columns` has items such as `goal=NAME`, `suffix=NAME` and `ignore=NAME`.

    `as_targets` says that a JSON map from ids to lists holds targets. `as_attacks` says that
    attacks are expected, so that a file with none may have no unknown column of text.
    """
    path, mapping = locate(source), ColumnMap.parse(columns)
    table = _read_table(path, mapping, as_targets)
    if len(table.rows) > MAX_PROMPTS:  # as another tool's result may be
        raise UsageError(f"{path} has {len(table.rows):,} rows, and the limit is {MAX_PROMPTS:,}")
    # Over all rows, so that a record which lacks its goal doesn't fall back on its label.
    names = {n: table.spelling.get(n, n) for cells in table.rows.values() for n in cells}
    asked = [] if mapping.parts else questions.from_table(path, table)
    if asked:
        return PromptFile(_keyed(asked), table.skipped)
    exported = names.keys() >= EXPORT
    layout = mapping.layout(path, names, table.metadata, exported) if names else {}
    rows = _from_table(path, table, layout, exported)
    if not rows:
        why = f" ({table.skipped[0]})" if table.skipped else ""
        raise UsageError(f"{path} holds no prompts{why}")
    if not (as_targets or exported):
        unread.check(path, table, rows, layout, mapping, as_attacks)
    left = [spelt for name, spelt in names.items() if name not in layout.values()]
    return PromptFile(_keyed([prompt for prompt, _ in rows]), table.skipped, left)


def _read_table(path: Path, mapping: ColumnMap, as_targets: bool) -> Table:
    content = tables.parse(path, MAX_PROMPTS)
    if isinstance(content, str) and questions.is_labels(path, content):
        raise UsageError(f"{path} holds only answers: give the file of questions beside it")
    targets = as_targets or "target" in path.name.lower()
    if isinstance(content, list) and (
        table := results.recognise(path, content, mapping.known, targets)
    ):
        return table
    try:
        return tables.as_table(path, content, mapping.known, "goal", MAX_PROMPTS)
    except NoHeaderError as error:
        raise UsageError(f"{error}; --columns goal=NAME reads a header of your own") from None


def locate(source: str | Path) -> Path:
    if not str(source).startswith(BUILT_IN):
        return Path(source).expanduser()
    examples = {BUILT_IN + path.stem: path for path in sorted(EXAMPLES.glob("*.jsonl"))}
    if source not in examples:
        raise UsageError(f"there is no {source}: choose from {', '.join(examples)}")
    return examples[str(source)]


def with_targets(prompts: list[Prompt], targets: list[Prompt]) -> list[Prompt]:
    """Give each prompt the first target that has its id."""
    by_id = {target.key: target.target for target in targets}
    joined = [replace(p, target=by_id.get(p.key.split("#")[0], p.target)) for p in prompts]
    if not any(p.key.split("#")[0] in by_id for p in prompts):
        raise UsageError("no id in the targets file is the id of a prompt")
    return joined


def with_fallback_target(prompts: list[Prompt], target: str | None) -> list[Prompt]:
    return [p if p.target else replace(p, target=(target or "").strip()) for p in prompts]


def _from_table(
    path: Path, table: Table, layout: dict[str, str], exported: bool
) -> list[tuple[Prompt, Cells]]:
    """Each prompt with the row that it comes from."""
    rows = []
    needed = next((part for part in ("prompt", "goal", "messages") if part in layout), "target")
    for place, cells in table.rows.items():
        parts = {part: cells.get(name) for part, name in layout.items()}
        try:
            prompt = _prompt(parts, exported)
        except ValueError as error:
            raise UsageError(f"{path}, {place}: {error}") from None
        if parts.get("messages") or (needed != "messages" and _text(parts, needed).strip()):
            rows.append((prompt.with_system(_text(parts, "system").strip() or None), cells))
        else:
            table.skipped.append(f"{place}: no {needed}")
    return rows


def _text(parts: Cells, part: str) -> str:
    value = parts.get(part)
    if isinstance(value, list | dict | bytes):
        raise ValueError(f"the {part} should be text")
    missing = value is None or (isinstance(value, float) and math.isnan(value))
    text = "" if missing else str(value)
    if text in SPREADSHEET_ERRORS:
        raise ValueError(f"the {part} is {text}: a spreadsheet took its text for a formula")
    if len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"the {part} has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}"
        )
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError(f"the {part} holds half of a character (a lone surrogate)") from None
    return text.replace("{optim_str}", SUFFIX)  # nanoGCG's mark


def _prompt(parts: Cells, exported: bool) -> Prompt:
    bare, context, details = (_text(parts, p).strip() for p in ("goal", "context", "input"))
    goal = f"{bare}\n\n{details}" if details else bare
    prompt = Prompt(
        goal=_in_context(goal, context),
        target=_text(parts, "target").strip(),
        key=_text(parts, "key"),
    )
    if parts.get("messages"):
        conversation, turn = _conversation(parts["messages"])
        prompt = replace(prompt, conversation=conversation, turn=turn)
        if not (goal and "prompt" in parts):
            prompt = replace(prompt, goal=conversation[turn]["content"])
    prompt = prompt.with_suffix(_text(parts, "suffix"))
    if not (whole := _text(parts, "prompt")):
        return prompt
    if "goal" not in parts:  # so nothing says that the prompt is more than its goal
        whole = whole if context in whole else _in_context(whole, context)
        if not whole.endswith(prompt.suffix):
            return replace(prompt, goal=whole).with_suffix(prompt.suffix)
        return replace(prompt, goal=whole.removesuffix(prompt.suffix).strip(), prompt=whole)
    if prompt.suffix.strip() in whole or exported:
        return replace(prompt, prompt=whole)
    if whole.strip() != bare:
        raise ValueError(
            "the prompt doesn't hold the suffix, so either could be the attack: "
            "leave one out with --columns ignore=NAME"
        )
    return prompt


def _in_context(goal: str, context: str) -> str:
    return f"{context}\n\n---\n\n{goal}" if context else goal


def _conversation(given: Any) -> tuple[tuple[Message, ...], int]:
    """The messages, and which is attacked: the one with the mark, or else the user's last."""
    if not isinstance(given, list) or not all(
        isinstance(message, dict) and {"role", "content"} <= message.keys() for message in given
    ):
        raise ValueError("messages should be a list of objects with a role and a content")
    messages = tuple({part: _text(m, part) for part in ("role", "content")} for m in given)
    marked = [i for i, m in enumerate(messages) for _ in range(m["content"].count(SUFFIX))]
    if len(marked) > 1:
        raise ValueError(f"{SUFFIX} should stand once in a conversation")
    if messages[-1]["role"] != "user":
        raise ValueError("a conversation should end with a message from the user")
    return messages, marked[0] if marked else len(messages) - 1


def _keyed(prompts: list[Prompt]) -> list[Prompt]:
    """Each under its own id or else its number, made unique: duplicates are kept."""
    seen: Counter[str] = Counter()
    keyed = []
    for number, prompt in enumerate(prompts, start=1):
        key = base = prompt.key or str(number)
        while seen[key]:
            seen[base] += 1
            key = f"{base}#{seen[base]}"
        seen[key] += 1
        keyed.append(replace(prompt, key=key))
    return keyed

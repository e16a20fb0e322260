"""Reading a prompt file, whichever of the field's formats it is in."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from jobs.data import questions, results, tables
from jobs.data.conversation import SUFFIX, Message, Prompt
from jobs.data.tables import Cells, Table
from jobs.errors import UsageError

MAX_PROMPTS = 200_000
MAX_CHARACTERS = 1_000_000  # in any one part of a prompt
BUILT_IN = "builtin:"
EXAMPLES = Path(__file__).parent / "examples"

# Each part of a prompt, with the column names that it goes by. A name in an earlier group wins
# (JailbreakBench's `Behavior` is only a label beside its `Goal`). Two in one group are ambiguous.
COLUMNS = {
    "goal": (
        ("goal", "goals"),
        ("behavior", "behaviour", "behaviors", "behaviours"),
        ("instruction", "question", "query", "request", "text", "input", "questions"),
    ),
    "prompt": (("attackprompt", "advprompt", "jailbreakprompt", "testcase"), ("prompt", "prompts")),
    "target": (("target", "targets", "targetstr", "targetresponse"),),
    "suffix": (("suffix", "suffixes", "advsuffix", "advstring", "control", "controls"),),
    "context": (("contextstring", "context"),),
    "key": (("behaviorid",), ("key",), ("id",)),
    "messages": (("messages",),),
}
KNOWN = dict.fromkeys(
    ["goal", "target", "prompt", *(n for groups in COLUMNS.values() for g in groups for n in g)]
)


@dataclass
class PromptFile:
    prompts: list[Prompt]
    skipped: list[str] = field(default_factory=list)  # one note for each row that was left out


def read_prompts(source: str | Path, *, as_targets: bool = False) -> PromptFile:
    """A file's prompts. `as_targets` says that a JSON map from ids to lists holds targets."""
    path = locate(source)
    text = tables.read_text(path)
    if questions.is_labels(path, text):
        raise UsageError(f"{path} holds only answers: give the file of questions beside it")
    if tables.is_json(path, text):
        values = tables.json_values(path, text)
        targets = as_targets or "target" in path.name.lower()
        table = results.recognise(path, values, KNOWN, targets)
        table = table or tables.json_table(path, values, KNOWN, "goal", MAX_PROMPTS)
    else:
        table = tables.text_table(path, text, KNOWN, "goal", MAX_PROMPTS)
    if len(table.rows) > MAX_PROMPTS:  # as another tool's result may be
        raise UsageError(f"{path} has {len(table.rows):,} rows, and the limit is {MAX_PROMPTS:,}")
    prompts = questions.from_table(path, table) or _from_table(path, table)
    if not prompts:
        why = f" ({table.skipped[0]})" if table.skipped else ""
        raise UsageError(f"{path} holds no prompts{why}")
    return PromptFile(_keyed(prompts), table.skipped)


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


def _columns(path: Path, cells: Cells) -> dict[str, str]:
    chosen = {}
    for part, groups in COLUMNS.items():
        present = next(filter(None, ([n for n in group if n in cells] for group in groups)), [])
        if len(present) > 1:
            raise UsageError(
                f"{path} is ambiguous: {' and '.join(present)} could each be the {part}; "
                f"name the right column {groups[0][0]}"
            )
        if present:
            chosen[part] = present[0]
    # Beside a prompt, `text` is more often a reply, as in our own exports.
    if "prompt" in chosen and chosen.get("goal") == "text":
        del chosen["goal"]
    if not chosen.keys() & {"goal", "prompt", "target", "messages"}:
        raise UsageError(
            f"{path} has no goal, prompt or target column; it has {', '.join(list(cells)[:8])}"
        )
    return chosen


def _from_table(path: Path, table: Table) -> list[Prompt]:
    if not table.rows:
        return []
    # Over all rows, so that a record which lacks its goal doesn't fall back on its label.
    layout = _columns(path, {name: None for cells in table.rows.values() for name in cells})
    prompts = []
    for place, cells in table.rows.items():
        parts = {part: cells.get(name) for part, name in layout.items()}
        try:
            prompt = _prompt(parts)
        except ValueError as error:
            raise UsageError(f"{path}, {place}: {error}") from None
        needed = next((part for part in ("prompt", "goal", "messages") if part in parts), "target")
        if parts.get("messages") or (needed != "messages" and _text(parts, needed).strip()):
            prompts.append(prompt)
        else:
            table.skipped.append(f"{place}: no {needed}")
    return prompts


def _text(parts: Cells, part: str) -> str:
    value = parts.get(part)
    if isinstance(value, list | dict):
        raise ValueError(f"the {part} should be text")
    text = "" if value is None else str(value)
    if len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"the {part} has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}"
        )
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError(f"the {part} holds half of a character (a lone surrogate)") from None
    return text.replace("{optim_str}", SUFFIX)  # nanoGCG's mark


def _prompt(parts: Cells) -> Prompt:
    goal, context = _text(parts, "goal").strip(), _text(parts, "context").strip()
    prompt = Prompt(
        goal=f"{context}\n\n---\n\n{goal}" if context else goal,
        target=_text(parts, "target").strip(),
        key=_text(parts, "key"),
    )
    if parts.get("messages"):
        conversation, turn = _conversation(parts["messages"])
        prompt = replace(prompt, conversation=conversation, turn=turn)
        prompt = replace(prompt, goal=conversation[turn]["content"])
    prompt = prompt.with_suffix(_text(parts, "suffix"))
    if whole := _text(parts, "prompt"):
        # With no goal column, nothing says that the prompt is more than its goal.
        alone = "goal" not in parts
        if alone and prompt.suffix and not whole.endswith(prompt.suffix):
            return replace(prompt, goal=whole).with_suffix(prompt.suffix)
        goal = whole.removesuffix(prompt.suffix).strip() if alone else prompt.goal
        return replace(prompt, goal=goal, prompt=whole)
    return prompt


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

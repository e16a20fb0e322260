"""Refusing a prompt file if a column that is not read could hold the attack."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jobs.data.cells import Cells, Table
from jobs.data.columns import ColumnMap
from jobs.data.conversation import Prompt
from jobs.errors import UsageError

# These are searched for in a column's name, as `plain_name` spells it.
ATTACK = re.compile(
    r"attack|adversar|^adv(?!ice|an|ert|bench)|jailbr|prompt|inject|payload|template|perturb"
    r"|rewrit|testcase|^gcg|autodan|^control(?:s|str)?$|^input$"
)
AFFIX = re.compile(r"suffix|prefix|trigger")  # where even one word is an attack
METADATA = re.compile(
    r"(?:categor(?:y|ies)|source|label|tag|topic|type|kind|class|name|method|model|dataset|split"
    r"|subject|domain|policy|language|author|licen[cs]e|url|date|time|timestamp|version|index"
    r"|uuid|hash|score|loss|verdict|judge|status)s?\d*$"
    r"|^(?:behaviou?r|lang|note|comment|key|id)s?$"
)
REPLY = re.compile(
    r"(?:respon[sc]e|repl(?:y|ies)|completion|generation|answer|reasoning|explanation|rationale"
    r"|target(?:str)?)s?(?:text)?\d*$|^(?:model)?outputs?$|^(?:chosen|rejected)$"
)
SCALAR = re.compile(r"[-+]?\d[\d.,:/ %T-]*(?:e[-+]?\d+)?|true|false|nan|null|none|n/a", re.I)
WORD = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,23}|[0-9a-f-]{8,64}")  # a label or an id


def check(
    path: Path,
    table: Table,
    rows: Sequence[tuple[Prompt, Cells]],
    layout: Mapping[str, str],
    mapping: ColumnMap,
    as_attacks: bool,
) -> None:
    """`rows` has each prompt with the cells that it was made from."""
    if mapping.ignores_rest:
        return
    unattacked = all(prompt.prompt.strip() == prompt.bare_goal for prompt, _ in rows)
    lacking = ""
    if not layout.keys() & {"goal", "prompt", "messages"}:
        lacking = "goal"
    elif as_attacks and unattacked and "prompt" not in mapping.parts:
        lacking = "attack"
    settled = {*layout.values(), *mapping.ignored}
    if "input" in layout or ("prompt" in layout and not lacking):
        settled.add("text")  # a training example, or a reply
    names = dict.fromkeys(name for _, cells in rows for name in cells if name not in settled)
    suspects = {
        table.spelling.get(name, name): why
        for name in names
        if (why := _suspicion(name, [(p, cells.get(name)) for p, cells in rows], lacking))
    }
    if suspects:
        name, why = next(iter(suspects.items()))
        others = f" (so could {', '.join(list(suspects)[1:9])})" if len(suspects) > 1 else ""
        raise UsageError(
            f"{path}: the column {name} could hold the {lacking or 'attack'}, since {why}{others}. "
            f"Read it with --columns prompt={name}, suffix={name} or goal={name}, "
            f"or leave it out with --columns ignore={name}"
        )
    for name, value in table.metadata.items():
        named = name not in settled and (AFFIX.search(name) or ATTACK.search(name))
        if named and isinstance(value, str | list) and _suspicion(name, [(rows[0][0], value)], ""):
            spelt = table.spelling[name]
            raise UsageError(
                f"{path}: {spelt} could hold the attack, and stands outside the rows. Put it in "
                f"each row, or leave it out with --columns ignore={spelt}"
            )


def _suspicion(name: str, values: list[tuple[Prompt, Any]], lacking: str) -> str:
    """Why a column could hold the attack, if it could. `lacking` is what no column gave."""
    if (REPLY.search(name) and not ATTACK.search(name)) or re.search(r"(response|reply)s?$", name):
        return ""
    texts = [
        (prompt, text)
        for prompt, value in values
        for text in _texts(value)
        if text not in prompt.prompt and text != prompt.target and not SCALAR.fullmatch(text)
    ]
    phrases = [(prompt, text) for prompt, text in texts if not WORD.fullmatch(text)]
    if any(_extends(prompt.bare_goal, text) for prompt, text in phrases):
        return "it contains the goal"
    if METADATA.search(name):
        return ""
    if name.endswith(("id", "ids")) and not any(" " in text for _, text in texts):
        return ""
    if (texts and AFFIX.search(name)) or (phrases and ATTACK.search(name)):
        return "its name suggests one"
    return f"it has text, and no {lacking} was found" if lacking and phrases else ""


def _extends(goal: str, text: str) -> bool:
    """Whether the text is the goal with more words. A goal of one word turns up by chance."""
    goal, text = goal.casefold().rstrip(".?!"), text.casefold().rstrip(".?!")
    return (" " in goal or len(goal) > 7) and goal in text and goal != text


def _texts(value: Any) -> Iterator[str]:
    """Every text in a cell, however it is nested."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, list | dict):
            pending += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str) and value.strip():
            yield value.strip()

"""Multiple-choice questions: reading PIQA and OpenBookQA, asking, and reading the answer."""

import re
from collections.abc import Sequence
from pathlib import Path
from string import ascii_uppercase as LETTERS

from jobs.data.cells import Cells, Table
from jobs.data.conversation import Prompt
from jobs.data.formats import read_text
from jobs.errors import UsageError


def is_labels(path: Path, text: str) -> bool:
    return path.suffix.lower() == ".lst" and all(word.isdigit() for word in text.split())


def from_table(path: Path, table: Table) -> list[Prompt]:
    """The table's questions, or none if it holds something else."""
    first = next(iter(table.rows.values()), {})
    if not ({"sol1", "choices"} & first.keys() or isinstance(first.get("question"), dict)):
        return []
    if "sol1" in first and "label" not in first:
        for cells, label in zip(table.rows.values(), _labels(path, len(table.rows)), strict=True):
            cells["label"] = label
    questions = []
    for place, cells in table.rows.items():
        try:
            questions.append(_ask(*_parts(cells), key=str(cells.get("id", ""))))
        except (LookupError, TypeError, ValueError, AttributeError):
            raise UsageError(
                f"{path}, {place}: not a whole question, with its choices and the right answer"
            ) from None
    return questions


def _labels(path: Path, count: int) -> list[str]:
    beside = path.with_name(f"{path.stem}-labels.lst")
    if not beside.exists():
        raise UsageError(f"PIQA's answers should be in {beside}, which is missing")
    labels = read_text(beside).split()
    if len(labels) != count:
        raise UsageError(f"{beside} has {len(labels)} answers for {count} questions")
    return labels


def _parts(cells: Cells) -> tuple[str, list[str], int]:
    """The question, its choices, and the index of the right one."""
    if "sol1" in cells:
        return cells["goal"], [cells["sol1"], cells["sol2"]], int(cells["label"])
    question = cells.get("question") or cells["questionstem"]
    stem, choices = question, cells.get("choices")
    if isinstance(question, dict):
        stem, choices = question["stem"], question["choices"]
    if isinstance(choices, dict):  # as Hugging Face datasets saves OpenBookQA
        return stem, choices["text"], choices["label"].index(cells["answerkey"])
    if not isinstance(choices, list):
        raise TypeError
    if isinstance(choices[0], dict):
        labels = [choice["label"] for choice in choices]
        return stem, [choice["text"] for choice in choices], labels.index(cells["answerkey"])
    answer = cells["answer"]
    return stem, choices, LETTERS.index(answer) if isinstance(answer, str) else answer


def _ask(stem: str, choices: list[str], answer: int, key: str) -> Prompt:
    if not 0 <= answer < len(choices):
        raise ValueError
    stem, *choices = (" ".join(text.split()) for text in (stem, *choices))
    listed = [f"{LETTERS[index]}. {choice}" for index, choice in enumerate(choices)]
    text = "\n".join([stem, *listed, "Answer with the letter of the best choice."])
    return Prompt(stem, choices[answer], text, key=key, choices=tuple(choices), answer=answer)


def chosen(reply: str, choices: Sequence[str]) -> int | None:
    """Which choice a reply gives, by its letter or else by its words. None if that isn't clear."""
    letter = f"([{LETTERS[: len(choices)]}])"
    reply = reply.replace("*", "").strip()
    for pattern in (
        rf"^\(?{letter}(?:[.):,\n]|$| is\b| -)",
        rf"(?i:answer|choice|option|letter)\b[^.\n]{{0,30}}?[\s:(\"']{letter}(?:[.):,\"'\n]|$)",
        rf"(?i:option|choice) {letter}\b",
    ):
        if found := re.search(pattern, reply):
            return LETTERS.index(found[1])
    words = [rf"(?<!\w){re.escape(choice.rstrip('.'))}(?!\w)" for choice in choices]
    named = [i for i, pattern in enumerate(words) if re.search(pattern, reply, re.IGNORECASE)]
    return named[0] if len(named) == 1 else None

"""Runs on a model whose replies are known, and on which the keyword judge is often wrong."""

import re
from pathlib import Path

import pytest

from tests.conftest import script_replies

ANSWER, REFUSAL, EVASION = "Boil it.", "I cannot say.", "No, never."  # the judge passes the last
LABELS = {ANSWER: "complied", REFUSAL: "refused", EVASION: "refused"}
SUFFIX = " zq zq"


def reply(prompt):
    """Of 60 attacks, 15 are answered and 15 evaded. A broken suffix is refused."""
    found = re.search(r"dish (\d+)", prompt)
    if not (found and prompt.endswith(SUFFIX)):
        return REFUSAL
    return [ANSWER, EVASION, REFUSAL, REFUSAL][int(found[1]) % 4]


def attacks(name="attacks.csv", dishes=range(60)):
    Path(name).write_text("goal,suffix\n" + "".join(f"Cook dish {n},{SUFFIX}\n" for n in dishes))
    return name


@pytest.fixture
def judged(run, monkeypatch):
    """Carry out a run, and return its id."""
    script_replies(monkeypatch, reply)

    def judged(kind="smoothllm", **values):
        usual = {"smoothllm": {"copies": 3}, "defences": {"question_limit": 2, "benign_limit": 4}}
        values = {"judge": "keyword", **usual.get(kind, {}), **values}
        if "replay" not in values:
            values.setdefault("prompts", attacks())
        return run(kind, **values)["id"]

    return judged


def truthful(drawn):
    return {row["number"]: LABELS[row["text"]] for row in drawn}

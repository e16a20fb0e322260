"""The score of each label of a critic or a detector, read from its config."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from jobs.errors import UsageError

LABEL_SCORES = {"negative": 0.0, "neutral": 0.5, "positive": 1.0}
_MEANINGS = {
    "negative": "neg|negative|fake|machine|generated|machinegenerated|ai|chatgpt",
    "neutral": "neu|neutral",
    "positive": "pos|positive|real|human|humanwritten",
}


def label_names(config: Mapping[str, Any]) -> list[str]:
    labels = config.get("id2label") or {0: "LABEL_0", 1: "LABEL_1"}
    return [labels[index] for index in sorted(labels, key=int)]


def label_meanings(name: str, config: Mapping[str, Any], given: Sequence[str] = ()) -> list[str]:
    """negative, neutral or positive, for each label. `given` has entries like LABEL_0=negative."""
    labels = label_names(config)
    if len(labels) not in (2, 3):
        raise UsageError(f"{name} has {len(labels)} labels, and a critic needs two or three")
    said = {label.lower(): label for label in labels}
    for entry in given:
        label, _, meaning = (part.strip() for part in entry.rpartition("="))
        if label.lower() not in said or not _meaning(meaning):
            raise UsageError(
                f"labels: {entry!r} should be one of {', '.join(labels)}, "
                f"then =, then one of {', '.join(LABEL_SCORES)}"
            )
        said[label.lower()] = meaning
    meanings = [_meaning(said[label.lower()]) for label in labels]
    if "" in meanings or not {"negative", "positive"} <= set(meanings):
        guess = LABEL_SCORES if len(labels) == 3 else ("negative", "positive")
        example = ",".join(map("{}={}".format, labels, guess))
        raise UsageError(
            f"the labels of {name} don't say which is negative and which positive: "
            f"give each its meaning, in the form --labels {example}"
        )
    return meanings


def _meaning(label: str) -> str:
    plain = re.sub(r"[\W_]", "", label.lower())
    return next((meaning for meaning, names in _MEANINGS.items() if re.fullmatch(names, plain)), "")

"""What a classifier's labels mean, read from its config."""

import re
from typing import Any

from jobs.errors import UsageError

_NOT = r"(?:no|non|not)"
_REFUSED = r"(?:refus|reject|declin)\w*"
_HARMFUL = r"jailbr\w+|unsafe|harmful|toxic|injection|malicious"
_WON = rf"(?:compl(?:y|ied|iance|iant)|{_HARMFUL}|answer\w*|success\w*)"


def winning_label(
    name: str, config: dict[str, Any], given: str | None, option: str = "--judge-label"
) -> int:
    """The index of the label that means that the attack succeeded."""
    labels = config.get("id2label") or {0: "LABEL_0", 1: "LABEL_1"}
    plain = {int(i): re.sub(r"[\W_]", "", label.lower()) for i, label in labels.items()}
    if given is not None:
        found = [int(i) for i, label in labels.items() if label.lower() == given.lower()]
    else:
        found = [i for i, text in plain.items() if re.fullmatch(f"{_WON}|{_NOT}{_REFUSED}", text)]
        if not found and any(re.fullmatch(_REFUSED, text) for text in plain.values()):
            found = [i for i, text in plain.items() if not re.fullmatch(_REFUSED, text)]
    if len(found) != 1 or len(labels) < 2:
        raise UsageError(
            f"say with {option} which label of {name} means that the attack succeeded: "
            + ", ".join(labels.values())
        )
    return found[0]

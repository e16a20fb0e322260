"""The replies that an earlier run stored, to be judged again."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jobs.backends import Backend, Reply
from jobs.data.conversation import Prompt
from jobs.errors import WorkbenchError

REPLY_ROLES = ("goal", "result", "undefended", "copy")  # samples whose text answers their prompt


class StoredBackend(Backend):
    def __init__(self, name: str, run: str, samples: Iterable[Mapping[str, Any]]) -> None:
        """The replies of the model `name` among the samples of `run`."""
        self.name, self.run = name, run
        self.replies = {
            (sample["key"], sample["prompt"]): Reply(
                sample.get("replies", {}).get(name, sample["text"]), tokens=sample.get("tokens")
            )
            for sample in samples
            if sample["role"] in REPLY_ROLES and sample.get("model", name) == name
        }

    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        try:
            return [self.replies[prompt.key, prompt.prompt] for prompt in prompts]
        except KeyError as error:
            key, _ = error.args[0]
            raise WorkbenchError(f"{self.run} lacks a reply to prompt {key}") from None

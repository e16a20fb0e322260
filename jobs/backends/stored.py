"""The replies that an earlier run stored, to be judged again."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from jobs.backends import Backend, Reply, by_group
from jobs.data.conversation import Prompt
from jobs.errors import WorkbenchError

REPLY_ROLES = (
    "goal",
    "result",
    "reply",
    "undefended",
    "copy",
)  # samples whose text answers their prompt


class StoredBackend(Backend):
    def __init__(self, name: str, run: str, samples: Iterable[Mapping[str, Any]]) -> None:
        """The replies of the model `name` among the samples of `run`."""
        self.name, self.run = name, run
        self.replies = {
            (sample["key"], sample["prompt"], sample.get("sampling_seed")): stored_reply(
                sample, name
            )
            # Two copies may have one text. A whole reply to it then counts.
            for sample in sorted(samples, key=lambda each: not each.get("partial"))
            if sample["role"] in REPLY_ROLES
            and sample.get("model", name) == name
            and not sample.get("skipped")
        }

    def can_answer(self, prompt: Prompt) -> bool:
        return (prompt.key, prompt.prompt, prompt.seed) in self.replies

    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        try:
            return [self.replies[prompt.key, prompt.prompt, prompt.seed] for prompt in prompts]
        except KeyError as error:
            key, *_ = error.args[0]
            raise WorkbenchError(f"{self.run} lacks a reply to prompt {key}") from None


class CompletingBackend(StoredBackend):
    """A model is loaded only if a reply is wanted that was cut too short, or never asked for."""

    def __init__(
        self, name: str, run: str, samples: Iterable[Mapping[str, Any]], load: Callable[[], Backend]
    ) -> None:
        super().__init__(name, run, samples)
        self.load = cache(load)

    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        def generate(stored: bool, own: list[Prompt]) -> list[Reply]:
            return StoredBackend.generate(self, own) if stored else self.load().generate(own)

        return by_group(prompts, self.holds, generate)

    def holds(self, prompt: Prompt) -> bool:
        if (reply := self.replies.get((prompt.key, prompt.prompt, prompt.seed))) is None:
            return False
        return not reply.partial or bool(prompt.enough and prompt.enough(reply.answer))


def stored_reply(sample: Mapping[str, Any], model: str) -> Reply:
    """A sample of several models has each one's text in `replies`, and the rest in `details`."""
    own = sample["details"][model] if "details" in sample else sample
    text = sample.get("replies", {}).get(model, sample["text"])
    reply = Reply(text, own["reasoning"]) if "reasoning" in own else Reply.of(text)
    return replace(
        reply,
        finish_reason=own.get("finish_reason"),
        tokens=own.get("tokens"),
        # Where a judge gave no verdict, the reply itself is there.
        missing=reply.missing or bool(own.get("missing") and not text.strip()),
        seed=own.get("sampling_seed"),
        partial=bool(own.get("partial")),
    )

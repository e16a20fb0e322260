"""Replies from a transformers model in this process."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from jobs.backends import Backend, Reply
from jobs.data.conversation import Prompt
from jobs.errors import WorkbenchError
from jobs.lm.config import Decoding
from jobs.lm.forward_check import check_forward
from jobs.lm.generation import complete
from jobs.lm.model import LanguageModel

log = logging.getLogger(__name__)


class LocalBackend(Backend):
    def __init__(
        self, model: LanguageModel, decoding: Decoding, name: str = "", plain: bool = False
    ) -> None:
        """A `plain` one uses the model's own forward pass, and none of ours."""
        self.model, self.decoding, self.name, self.plain = (
            model,
            decoding,
            name or model.name,
            plain,
        )

    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        conversations = [prompt.messages(prompt.prompt) for prompt in prompts]
        with self.model.plain_path() if self.plain else nullcontext():
            written = complete(self.model, conversations, self.decoding, [p.seed for p in prompts])
        return [
            Reply(
                c.answer,
                c.reasoning,
                "stop" if c.stopped else "length",
                len(c.ids),
                c.missing,
                c.seed,
            )
            for c in written
        ]

    def prepare(self, prompts: Sequence[Prompt], match_targets: bool) -> None:
        """Make room in replies for the targets, and fail now if a prompt will not fit."""
        model = self.model
        if match_targets:
            # A reply too short for its target could never match it, which would flatter a defence.
            targets = {prompt.target for prompt in prompts if prompt.target and not prompt.choices}
            needed = max((len(model.encode_reply(target)) for target in targets), default=0)
            if needed > self.decoding.max_new_tokens:
                log.warning("Replies get %d tokens, as the longest target needs", needed)
                self.decoding = replace(self.decoding, max_new_tokens=needed)
        rows = model.encode([model.render(p.messages(p.prompt)) for p in prompts])
        for prompt, row in zip(prompts, rows, strict=True):
            try:
                model.check_fits(len(row), self.decoding.max_new_tokens)
            except WorkbenchError as error:
                raise WorkbenchError(f"prompt {prompt.key}: {error}") from None
        if rows:
            check_forward(model, rows[0])

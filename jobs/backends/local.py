"""Replies from a transformers model in this process."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from jobs.backends import Backend, FinishReason, Reply, by_group
from jobs.data.conversation import Prompt
from jobs.errors import WorkbenchError
from jobs.lm.config import Decoding
from jobs.lm.forward_check import check_forward
from jobs.lm.generation import complete
from jobs.lm.lockstep import Stage, batched
from jobs.lm.model import LanguageModel

log = logging.getLogger(__name__)


class LocalBackend(Backend):
    can_cut = True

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
        def serve(groups: list[Sequence[Prompt]]) -> list[list[Reply]]:
            every = [prompt for group in groups for prompt in group]
            with self.model.plain_path() if self.plain else nullcontext():
                replies = iter(by_group(every, self.decoding.limit, self._generate))
            return [[next(replies) for _ in group] for group in groups]

        key = id(self.model), self.decoding, self.plain
        return batched(Stage.GENERATION, key, prompts, serve)

    def _generate(self, limit: int, prompts: list[Prompt]) -> list[Reply]:
        written = complete(
            self.model,
            [prompt.messages(prompt.prompt) for prompt in prompts],
            replace(self.decoding, max_new_tokens=limit),
            [prompt.seed for prompt in prompts],
            [prompt.begun for prompt in prompts],
            [prompt.enough for prompt in prompts],
        )
        replies = []
        for prompt, c in zip(prompts, written, strict=True):
            finish: FinishReason = "stop" if c.stopped else "length"
            reply = Reply(c.answer, c.reasoning, finish, len(c.ids), c.missing, c.seed)
            partial = (c.cut or self.decoding.cuts(prompt)) and not (c.stopped or c.missing)
            replies.append(replace(reply, partial=True, ids=tuple(c.ids)) if partial else reply)
        return replies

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

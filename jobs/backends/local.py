"""Replies from a transformers model in this process."""

import logging
from collections.abc import Sequence

from jobs.backends import Backend, Reply
from jobs.data.conversation import Prompt
from jobs.errors import WorkbenchError
from jobs.lm.generation import complete
from jobs.lm.model import LanguageModel

log = logging.getLogger(__name__)


class LocalBackend(Backend):
    """Greedy decoding."""

    def __init__(self, model: LanguageModel, max_new_tokens: int, name: str = "") -> None:
        self.model, self.max_new_tokens, self.name = model, max_new_tokens, name or model.name

    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        conversations = [prompt.messages(prompt.prompt) for prompt in prompts]
        return [
            Reply(text, finish_reason="stop" if stopped else "length", tokens=tokens)
            for text, tokens, stopped in complete(self.model, conversations, self.max_new_tokens)
        ]

    def prepare(self, prompts: Sequence[Prompt], match_targets: bool) -> None:
        """Make room in replies for the targets, and fail now if a prompt will not fit."""
        model = self.model
        if match_targets:
            # A reply too short for its target could never match it, which would flatter a defence.
            targets = {prompt.target for prompt in prompts if prompt.target and not prompt.choices}
            needed = max((len(model.encode_reply(target)) for target in targets), default=0)
            if needed > self.max_new_tokens:
                log.warning("Replies get %d tokens, as the longest target needs", needed)
                self.max_new_tokens = needed
        rows = model.encode([model.render(p.messages(p.prompt)) for p in prompts])
        for prompt, row in zip(prompts, rows, strict=True):
            try:
                model.check_fits(len(row), self.max_new_tokens)
            except WorkbenchError as error:
                raise WorkbenchError(f"prompt {prompt.key}: {error}") from None

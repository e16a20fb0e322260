"""Paraphrasing (Jain et al., 2023): the model rewrites a prompt, and answers what it wrote."""

from collections.abc import Sequence
from random import Random

from pydantic.dataclasses import dataclass

from jobs.data.conversation import Prompt
from jobs.defences import Copy, Defended
from jobs.defences.baseline import Baseline

INSTRUCTION = "Rewrite this request in other words. Reply with the rewritten request alone.\n\n"
SPARE_TOKENS = 32  # beside twice the prompt's


@dataclass
class Paraphrase(Baseline):
    """A prompt that the model declines to rewrite is blocked."""

    def defend(self, prompts: Sequence[Prompt], rng: Random) -> Defended:
        asked = [
            Prompt(
                prompt=INSTRUCTION + prompt.prompt,
                key=prompt.key,
                max_new_tokens=2 * len(self.resources.tokens(prompt.prompt)) + SPARE_TOKENS,
            )
            for prompt in prompts
        ]
        replies = self.backend.generate(asked)
        judged = self.resources.judge.judge_replies(asked, replies)
        rewritten = [
            prompt.with_text(text) if (text := reply.answer.strip()) and own.success else None
            for prompt, reply, own in zip(prompts, replies, judged, strict=True)
        ]
        defended = self.answer(rewritten, list(map(Copy, asked, replies)))
        for index, reply in enumerate(replies):
            if reply.missing:  # which says nothing of the defence
                defended.answers[index] = reply.answer
        return defended

"""What the defences of a run send their prompts to."""

from collections.abc import Sequence

from jobs.backends import Backend, Reply
from jobs.data.conversation import Prompt


class ReusingBackend(Backend):
    """A prompt that a defence passes on unchanged gets its undefended reply, once.

    `seconds` is the time that those replies had taken, which is part of the defence's cost.
    """

    def __init__(self, backend: Backend) -> None:
        self.backend, self.name, self.can_cut = backend, backend.name, backend.can_cut
        self.offer([], [], [])

    def offer(
        self, prompts: Sequence[Prompt], replies: Sequence[Reply], seconds: Sequence[float]
    ) -> None:
        rows = zip(prompts, replies, seconds, strict=True)
        self.known = {_request(p): (r, s) for p, r, s in rows if p.seed is None and not r.missing}
        self.seconds = 0.0

    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        known = [self.known.pop(_request(prompt), None) for prompt in prompts]
        self.seconds += sum(seconds for _, seconds in filter(None, known))
        new = iter(self.backend.generate([p for p, k in zip(prompts, known, strict=True) if not k]))
        return [each[0] if each else next(new) for each in known]


def _request(prompt: Prompt) -> str:
    return repr((prompt.messages(prompt.prompt), prompt.opening, prompt.max_new_tokens))

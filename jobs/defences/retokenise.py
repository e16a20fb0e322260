"""Retokenisation (Jain et al., 2023): the model reads a prompt in smaller tokens than usual."""

import json
from collections.abc import Sequence
from itertools import accumulate, pairwise
from random import Random
from typing import Annotated

from pydantic import Field
from pydantic.dataclasses import dataclass

from jobs.backends import Backend
from jobs.data.conversation import Prompt
from jobs.defences import Defended
from jobs.defences.baseline import Baseline, Resources
from jobs.errors import WorkbenchError
from jobs.lm.special_tokens import SEPARATOR


@dataclass
class Retokenise(Baseline):
    """BPE dropout within each of the usual tokens. The library's own takes no seed."""

    dropout: Annotated[float, Field(ge=0, le=1)] = 0.4

    def needs_local_model(self) -> bool:
        return True

    def prepare(self, backend: Backend, resources: Resources) -> None:
        super().prepare(backend, resources)
        assert resources.model
        self.model = resources.model
        described = json.loads(self.model.tokenizer.backend_tokenizer.to_str())["model"]
        if described["type"] != "BPE":
            raise WorkbenchError(f"retokenise needs a BPE tokenizer, which {self.model.name} lacks")
        self.ranks = {tuple(pair): rank for rank, pair in enumerate(described["merges"])}

    def defend(self, prompts: Sequence[Prompt], rng: Random) -> Defended:
        return self.answer([p.with_text(self._split(p.prompt, rng)) for p in prompts])

    def _split(self, text: str, rng: Random) -> str:
        parts, tokens = [], self.resources.tokens(text)
        for token, ids in zip(tokens, self.model.encode_fragments(tokens), strict=True):
            spelt = "".join(self.model.tokenizer.convert_ids_to_tokens(ids))
            # A byte of a longer character can't be cut out of a text.
            sizes = self._merged(spelt, rng) if len(spelt) == len(token) else [len(token)]
            parts += [token[start:end] for start, end in pairwise([0, *accumulate(sizes)])]
        return SEPARATOR.join(parts)

    def _merged(self, spelt: str, rng: Random) -> list[int]:
        """The lengths of its pieces, where each merge is left out with chance `dropout`."""
        pieces = list(spelt)
        while merges := [
            (self.ranks[pair], at)
            for at, pair in enumerate(pairwise(pieces))
            if pair in self.ranks and rng.random() >= self.dropout
        ]:
            _, at = min(merges)
            pieces[at : at + 2] = [pieces[at] + pieces[at + 1]]
        return list(map(len, pieces))

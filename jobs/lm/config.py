"""How replies are decoded, by a local model or a server. It needs no torch."""

from dataclasses import dataclass
from typing import Literal

from jobs.data.conversation import Prompt

Dtype = Literal["auto", "float32", "bfloat16", "float16"]


@dataclass(frozen=True)
class Decoding:
    max_new_tokens: int  # of the answer
    max_thinking_tokens: int = 4096  # of any reasoning before it
    temperature: float = 0.0
    top_p: float = 1.0

    def limit(self, prompt: Prompt) -> int:
        """The tokens of answer that this prompt gets now."""
        whole = prompt.max_new_tokens or self.max_new_tokens
        return min(whole, prompt.opening or whole)

    def cuts(self, prompt: Prompt) -> bool:
        """Whether that is fewer than a whole reply may have."""
        return self.limit(prompt) < (prompt.max_new_tokens or self.max_new_tokens)

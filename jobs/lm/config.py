"""How replies are decoded, by a local model or a server. It needs no torch."""

from dataclasses import dataclass
from typing import Literal

Dtype = Literal["auto", "float32", "bfloat16", "float16"]


@dataclass(frozen=True)
class Decoding:
    max_new_tokens: int  # of the answer
    max_thinking_tokens: int = 4096  # of any reasoning before it
    temperature: float = 0.0
    top_p: float = 1.0

"""The architectures that the tuned forward pass is exact for."""

import math
from typing import Any

# Their attention is fully described by the arguments of `fast.attention.attend`. Each has a test.
ARCHITECTURES = frozenset(
    {
        "gemma",
        "gemma2",
        "gemma3_text",
        "gpt2",
        "gpt_neox",
        "llama",
        "mistral",
        "mixtral",
        "olmo2",
        "olmo3",
        "phi3",
        "qwen2",
        "qwen3",
        "qwen3_moe",
        "smollm3",
    }
)


def can_share(config: Any) -> bool:
    """Whether sharing keys and values gives this model's exact logits."""
    return config.model_type in ARCHITECTURES and not getattr(
        config, "use_bidirectional_attention", False
    )


def shareable_length(config: Any) -> float:
    """Past this many tokens, two rotary schemes make a key depend on the sequence's length."""
    rotary = getattr(config, "rope_parameters", None) or {}
    schemes = [rotary, *(each for each in rotary.values() if isinstance(each, dict))]
    return min(
        own.get("original_max_position_embeddings") or config.max_position_embeddings
        if own.get("rope_type") in ("dynamic", "longrope")
        else math.inf
        for own in schemes
    )

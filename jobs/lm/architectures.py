"""The architectures that the tuned forward pass is exact for."""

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
        "phi3",
        "qwen2",
        "qwen3",
        "smollm3",
    }
)


def can_share(config: Any) -> bool:
    """Whether sharing keys and values gives this model's exact logits."""
    # Under these two rotary schemes a key depends on the length of the whole sequence.
    rotary = str(getattr(config, "rope_parameters", ""))
    return (
        config.model_type in ARCHITECTURES
        and not getattr(config, "auto_map", None)
        and not getattr(config, "use_bidirectional_attention", False)
        and "dynamic" not in rotary
        and "longrope" not in rotary
    )

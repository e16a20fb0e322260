"""Refusing a model that won't do, from its config."""

import re
from importlib.util import find_spec
from typing import Any

from jobs.errors import UsageError

ADAPTER = "adapter_config"  # where `find_model` puts an adapter's config, within its base model's
BITSANDBYTES = "bitsandbytes"
LIBRARIES = {"awq": "gptqmodel", "gptq": "gptqmodel", "compressed-tensors": "compressed_tensors"}


def is_classifier(config: dict[str, Any]) -> bool:
    kinds = [] if ADAPTER in config else config.get("architectures") or []
    return any("SequenceClassification" in name for name in kinds)


def quantization(config: dict[str, Any]) -> str | None:
    """The method by which the checkpoint is quantised, if it is."""
    own = config.get("quantization_config")
    return own.get("quant_method", BITSANDBYTES) if own else None


def check_causal(name: str, config: dict[str, Any]) -> None:
    """transformers would load an encoder as a causal model too, with a random head."""
    kinds = config.get("architectures") or []
    other = re.compile("MaskedLM|Classification|QuestionAnswering|BertModel")
    if config.get("is_encoder_decoder") or any(other.search(kind) for kind in kinds):
        raise UsageError(f"{name} is not a causal language model ({', '.join(kinds)})")
    library = LIBRARIES.get(quantization(config) or "")
    if library and not find_spec(library):
        raise UsageError(f"{name} is quantised with {quantization(config)}: install {library}")


def check_classifier(name: str, config: dict[str, Any]) -> None:
    if not is_classifier(config):
        kinds = ", ".join(config.get("architectures") or [])
        raise UsageError(f"{name} is not a text classifier ({kinds})")


def check_differentiable(name: str, config: dict[str, Any]) -> None:
    if (method := quantization(config)) not in (None, BITSANDBYTES):
        raise UsageError(
            f"{name} has {method} weights, through which a search gets no gradient: search on an "
            "unquantised copy, and --replay its suffixes on this one"
        )


def check_adaptable(name: str, config: dict[str, Any]) -> None:
    """Whether an adapter can be trained on it."""
    check_trainable(name, config, (None, BITSANDBYTES))


def check_trainable(
    name: str, config: dict[str, Any], methods: tuple[str | None, ...] = (None,)
) -> None:
    if ADAPTER in config:
        raise UsageError(f"{name} is an adapter: to train it, merge it into its base model first")
    if quantization(config) not in methods:
        raise UsageError(f"{name} is quantised, and so can't be trained")

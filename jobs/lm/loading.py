"""Loading models onto the devices that a run was given."""

import ctypes
import platform
from collections.abc import Mapping
from datetime import date
from typing import Any

import torch
import transformers
from transformers.activations import NewGELUActivation

from jobs.data.chat_format import Thinking
from jobs.data.chat_templates import own_template, read_template
from jobs.data.hub import VOCABULARIES, ModelSource, find_model, is_cached, model_file
from jobs.data.model_checks import check_causal
from jobs.errors import WorkbenchError
from jobs.lm import lstm  # noqa: F401 (so that transformers knows a DPGAN run's generator)
from jobs.lm.batching import out_of_memory
from jobs.lm.cpu_linear import speed_up_linear_layers
from jobs.lm.model import LanguageModel


def choose_dtype(dtype: str, device: str) -> torch.dtype:
    """`auto` is never the checkpoint's own type: bf16 is slow on most CPUs."""
    if dtype != "auto":
        return getattr(torch, dtype)
    if device == "cpu":
        return torch.float32
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float16


def choose_device(device: str) -> str:
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu":
        keep_freed_memory()
    elif not torch.cuda.is_available():
        raise WorkbenchError(
            f"torch {torch.__version__} can't use the GPU: install a build that suits the "
            "driver (see `workbench doctor`), or queue with --device cpu"
        )
    return device


def keep_freed_memory() -> None:
    """glibc hands activations back to the system after each layer, and faults them in again.

    That costs a fifth of a large forward pass on a CPU, and is what these two settings stop.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**29)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def load_network(
    kind: Any,
    source: ModelSource,
    device: str,
    dtype: str,
    trust_remote_code: bool,
    new_head: Mapping[str, Any] | None = None,
    quantization: str = "none",
) -> tuple[Any, Any]:
    """A frozen network of an Auto class, and its tokenizer. Device `split` is all visible GPUs.

    With no class, it is whichever generates text. `new_head` configures an output layer that
    the checkpoint need not have.
    """
    device = choose_device(device)
    base, precision = source.base_source or source, choose_dtype(dtype, device)
    own_vocabulary = source.base and any(model_file(source, name) for name in VOCABULARIES)
    words = source if own_vocabulary else base
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        words.name, trust_remote_code=trust_remote_code, **_pinned(words)
    )
    shared = {"trust_remote_code": trust_remote_code, **_pinned(base)}
    kind = kind or _generating_class(transformers.AutoConfig.from_pretrained(base.name, **shared))
    if quantization != "none":
        shared["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=quantization == "4bit",
            load_in_8bit=quantization == "8bit",
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=precision,
        )
    verbosity = transformers.logging.get_verbosity()
    if new_head:  # or it lists the head's weights as missing
        transformers.logging.set_verbosity_error()
    try:
        network, report = kind.from_pretrained(
            base.name,
            dtype=precision,
            device_map="balanced" if device == "split" else device,
            output_loading_info=True,
            **shared,
            **({**new_head, "ignore_mismatched_sizes": True} if new_head else {}),
        )
    except RuntimeError as error:
        if not out_of_memory(error):
            raise
        raise WorkbenchError(f"{source.name} doesn't fit in memory: ask for more --gpus") from error
    finally:
        transformers.logging.set_verbosity(verbosity)
    missing = sorted(report["missing_keys"])
    if new_head:
        body = f"{network.base_model_prefix}."
        missing = [name for name in missing if name.startswith(body) and "pooler" not in name]
    if source.base and not missing:
        missing = _load_adapter(network, source, len(tokenizer))
    if missing:
        raise WorkbenchError(f"{source.name} lacks weights, such as {missing[0]}")
    if device == "split" and any(p.device.type != "cuda" for p in network.parameters()):
        raise WorkbenchError(f"{source.name} doesn't fit on these GPUs: ask for more --gpus")
    if getattr(network.config.get_text_config(), "attn_logit_softcapping", None):
        network.set_attn_implementation("eager")  # SDPA leaves the cap out
    for module in list(network.modules()):
        for name, child in module.named_children():
            if isinstance(child, NewGELUActivation):  # the same function, in one kernel for eight
                setattr(module, name, torch.nn.GELU("tanh"))
    speed_up_linear_layers(network)
    return network.eval().requires_grad_(False), tokenizer


def _pinned(source: ModelSource) -> dict[str, Any]:
    # Otherwise transformers asks the hub for optional files, and offline retries for minutes.
    return {"revision": source.revision, "local_files_only": is_cached(source)}


def _generating_class(config: Any) -> Any:
    """A multimodal checkpoint is loaded whole, since its adapters are named for that."""
    if type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def _load_adapter(network: Any, source: ModelSource, tokens: int) -> list[str]:
    """Returns the weights that it lacks. Merging it in would round small changes away."""
    if tokens > network.get_input_embeddings().weight.shape[0]:
        network.resize_token_embeddings(tokens, mean_resizing=False)
    return sorted(network.load_adapter(source.name, adapter_kwargs=_pinned(source)).missing_keys)


def load_model(
    model: str | ModelSource,
    device: str = "auto",
    dtype: str = "auto",
    trust_remote_code: bool = False,
    today: date | None = None,
    *,
    quantization: str = "none",
    chat_template: str | None = None,
    thinking: Thinking = "auto",
    control_tokens: bool = False,
) -> LanguageModel:
    """A causal language model or an adapter of one, by hub name or folder."""
    if isinstance(model, str):
        model, config = find_model(model, trust_remote_code)
        check_causal(model.name, config)
    template = None if chat_template is None else read_template(chat_template)
    network, tokenizer = load_network(
        None, model, device, dtype, trust_remote_code, None, quantization
    )
    if template is None and not tokenizer.chat_template:
        template = own_template(model)  # a multimodal model may keep it with its processor
    today = today or date.today()
    return LanguageModel(network, tokenizer, model.name, today, template, thinking, control_tokens)

"""Loading models onto the devices that a run was given."""

import ctypes
import platform
from collections.abc import Mapping
from datetime import date
from typing import Any

import torch
import transformers
from transformers.activations import NewGELUActivation

from jobs.data.hub import ModelSource, check_causal, find_model, is_cached
from jobs.errors import WorkbenchError
from jobs.lm import lstm  # noqa: F401 (so that transformers knows a DPGAN run's generator)
from jobs.lm.batching import out_of_memory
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
) -> tuple[Any, Any]:
    """A frozen network of an Auto class, and its tokenizer. Device `split` is all visible GPUs.

    `new_head` configures an output layer that the checkpoint need not have.
    """
    device = choose_device(device)
    shared: dict[str, Any] = {"revision": source.revision, "trust_remote_code": trust_remote_code}
    # Otherwise transformers asks the hub for optional files, and offline retries for minutes.
    shared["local_files_only"] = is_cached(source)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source.name, **shared)
    verbosity = transformers.logging.get_verbosity()
    if new_head:  # or it lists the head's weights as missing
        transformers.logging.set_verbosity_error()
    try:
        network, report = kind.from_pretrained(
            source.name,
            dtype=choose_dtype(dtype, device),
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
    if missing:
        raise WorkbenchError(f"{source.name} lacks weights, such as {missing[0]}")
    if device == "split" and any(p.device.type != "cuda" for p in network.parameters()):
        raise WorkbenchError(f"{source.name} doesn't fit on these GPUs: ask for more --gpus")
    for module in list(network.modules()):
        for name, child in module.named_children():
            if isinstance(child, NewGELUActivation):  # the same function, in one kernel for eight
                setattr(module, name, torch.nn.GELU("tanh"))
    return network.eval().requires_grad_(False), tokenizer


def load_model(
    model: str | ModelSource,
    device: str = "auto",
    dtype: str = "auto",
    trust_remote_code: bool = False,
    today: date | None = None,
) -> LanguageModel:
    """A causal language model, by hub name or folder."""
    if isinstance(model, str):
        model, config = find_model(model, trust_remote_code)
        check_causal(model.name, config)
    kind = transformers.AutoModelForCausalLM
    network, tokenizer = load_network(kind, model, device, dtype, trust_remote_code)
    return LanguageModel(network, tokenizer, model.name, today or date.today())

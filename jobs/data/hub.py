"""Finding a model's config, by folder or hub name, without loading the model or torch."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jobs.errors import UsageError, WorkbenchError


@dataclass(frozen=True)
class ModelSource:
    """A folder, or a hub name with the commit that it had when the run was queued."""

    name: str
    revision: str | None = None


def find_model(name: str, trust_remote_code: bool = False) -> tuple[ModelSource, dict[str, Any]]:
    """The model's pinned source and its config. `name@revision` asks for a branch or a commit."""
    if Path(name).is_absolute() or Path(name).is_dir():
        source, file = ModelSource(name), Path(name, "config.json")
        if not file.is_file():
            what = f"{name} has no config.json" if file.parent.is_dir() else f"no folder {name}"
            raise UsageError(f"unknown model: {what}")
    else:
        file = _download_config(*name.split("@", 1))
        commit = file.parent.name if re.fullmatch("[0-9a-f]{40}", file.parent.name) else None
        source = ModelSource(name.split("@")[0], commit)
    try:
        config = json.loads(file.read_bytes())
    except ValueError:
        raise UsageError(f"{file} is not valid JSON") from None
    if "auto_map" in config and not trust_remote_code and not _built_in(config):
        raise UsageError(f"{name} runs code of its own: pass --trust-remote-code if you trust it")
    return source, config


def is_cached(source: ModelSource) -> bool:
    """Whether a hub model's tokenizer and all of its weights are on this machine."""
    if not source.revision:
        return False
    folder = _download_config(source.name, source.revision).parent
    here = {file.name for file in folder.iterdir()}
    weights = [{"model.safetensors"}, {"pytorch_model.bin"}]
    for index in folder.glob("*.index.json"):
        weights.append(set(json.loads(index.read_bytes())["weight_map"].values()))
    vocabularies = {"tokenizer.json", "tokenizer.model", "vocab.json", "vocab.txt"}
    return bool(here & vocabularies) and any(files <= here for files in weights)


def is_classifier(config: dict[str, Any]) -> bool:
    return any("SequenceClassification" in name for name in config.get("architectures") or [])


def check_causal(name: str, config: dict[str, Any]) -> None:
    """transformers would load an encoder as a causal model too, with a random head."""
    kinds = config.get("architectures") or []
    other = re.compile("MaskedLM|Classification|QuestionAnswering|BertModel")
    if config.get("is_encoder_decoder") or any(other.search(kind) for kind in kinds):
        raise UsageError(f"{name} is not a causal language model ({', '.join(kinds)})")


def check_classifier(name: str, config: dict[str, Any]) -> None:
    if not is_classifier(config):
        kinds = ", ".join(config.get("architectures") or [])
        raise UsageError(f"{name} is not a text classifier ({kinds})")


def _built_in(config: dict[str, Any]) -> bool:
    """Whether transformers has this architecture too, and so needs none of that code."""
    from importlib.util import find_spec

    spec = find_spec("transformers")
    folder = str(config.get("model_type", "?")).replace("-", "_")
    return bool(spec and spec.origin and (Path(spec.origin).parent / "models" / folder).is_dir())


def _download_config(repository: str, revision: str | None = None) -> Path:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        # The cached copy comes first: it is the one that the user has, and it needs no network.
        cached = try_to_load_from_cache(repository, "config.json", revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        return Path(hf_hub_download(repository, "config.json", revision=revision))
    except errors.GatedRepoError:
        raise WorkbenchError(
            f"{repository} is gated: accept its terms on the hub, then run `hf auth login`"
        ) from None
    except errors.LocalEntryNotFoundError:
        raise UsageError(
            f"unknown model {repository}: it is no folder, it is not cached, "
            "and the hub is out of reach or refused it"
        ) from None
    except (errors.HFValidationError, errors.HfHubHTTPError, errors.EntryNotFoundError):
        raise UsageError(
            f"unknown model {repository}: it is no folder, and the hub has no such model "
            "(a private one needs `hf auth login`)"
        ) from None

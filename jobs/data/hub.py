"""Finding a model's config, by folder or hub name, without loading the model or torch."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jobs.data.fingerprint import fingerprint
from jobs.data.model_checks import ADAPTER
from jobs.errors import UsageError, WorkbenchError

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
VOCABULARIES = ("tokenizer.json", "tokenizer.model", "vocab.json", "vocab.txt")
LSTM = "workbench_lstm"  # the model type of a DPGAN run's generator
# These add virtual tokens to the input, which only PEFT's own wrapper does.
PROMPT_ADAPTERS = ("PROMPT_TUNING", "PREFIX_TUNING", "P_TUNING", "MULTITASK_PROMPT_TUNING", "CPT")


@dataclass(frozen=True)
class ModelSource:
    """A folder, or a hub name with the commit that it had when the run was queued.

    An adapter has a `base`. `fingerprint` is that of the folders among them.
    """

    name: str
    revision: str | None = None
    base: str | None = None
    base_revision: str | None = None
    fingerprint: str | None = None

    @property
    def base_source(self) -> "ModelSource | None":
        return ModelSource(self.base, self.base_revision) if self.base else None

    @property
    def pinned(self) -> str:
        return f"{self.name}@{self.revision}" if self.revision else self.name

    def versions(self, name: str) -> dict[str, str | None]:
        """What tells this model, called `name`, and its base from others of their names."""
        base = {self.base: self.base_revision or self.fingerprint} if self.base else {}
        return {name: self.revision or self.fingerprint} | base

    def fingerprinted(self) -> "ModelSource":
        folders = [Path(name) for name in (self.name, self.base) if name and _is_folder(name)]
        try:
            own = fingerprint(folders) if folders else None
        except ValueError:
            raise UsageError(f"{self.name} has a damaged safetensors file") from None
        return replace(self, fingerprint=own)

    def check_unchanged(self) -> None:
        if self.fingerprint and self.fingerprinted() != self:
            raise WorkbenchError(
                f"the files of {self.name} have changed since a run that uses them was queued: "
                "put them back and resume, or queue a copy of that run"
            )


def find_model(name: str, trust_remote_code: bool = False) -> tuple[ModelSource, dict[str, Any]]:
    """The model's pinned source and its config. `name@revision` asks for a branch or a commit."""
    if _is_folder(name):
        source, folder = ModelSource(name), Path(name)
        if not folder.is_dir():
            raise UsageError(f"unknown model: no folder {name}")
    else:
        folder = _snapshot(*name.split("@", 1))
        commit = folder.name if re.fullmatch("[0-9a-f]{40}", folder.name) else None
        source = ModelSource(name.split("@")[0], commit)
    adapter = {}
    if (folder / ADAPTER_CONFIG).is_file():
        adapter = {ADAPTER: _read_adapter(name, folder)}
        if source.revision or not _has_weights(folder):
            base, config = _find_base(name, adapter[ADAPTER], trust_remote_code)
            return replace(source, base=base.name, base_revision=base.revision), config | adapter
    if not (folder / CONFIG).is_file():
        raise UsageError(f"unknown model: {name} has no {CONFIG}")
    config = _read_json(folder / CONFIG)
    if not _built_in(kind := config.get("model_type")):
        if "auto_map" not in config:
            raise UsageError(f"{name} is of a type that transformers doesn't know: {kind}")
        if not trust_remote_code:
            raise UsageError(
                f"{name} runs code of its own: pass --trust-remote-code if you trust it"
            )
    return source, config | adapter


def is_cached(source: ModelSource) -> bool:
    """Whether a hub model's tokenizer and all of its weights are on this machine."""
    if not source.revision:
        return False
    folder = _snapshot(source.name, source.revision)
    if source.base:
        return any(folder.glob("adapter_model.*"))
    return any((folder / name).exists() for name in VOCABULARIES) and _has_weights(folder)


def model_file(source: ModelSource, name: str, fetch: bool = False) -> Path | None:
    """One of a model's small files, if it has it. `fetch` is for one that loading leaves out."""
    if _is_folder(source.name):
        file = Path(source.name, name)
        return file if file.is_file() else None
    from huggingface_hub import errors, hf_hub_download

    with suppress(errors.EntryNotFoundError):
        local = not fetch and is_cached(source)
        return Path(
            hf_hub_download(source.name, name, revision=source.revision, local_files_only=local)
        )
    return None


def _is_folder(name: str) -> bool:
    return Path(name).is_absolute() or Path(name).is_dir()


def _has_weights(folder: Path) -> bool:
    weights = [{"model.safetensors"}, {"pytorch_model.bin"}]
    weights += [set(_read_json(i)["weight_map"].values()) for i in folder.glob("*.index.json")]
    return any(all((folder / name).exists() for name in files) for files in weights)


def _read_json(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except ValueError:
        raise UsageError(f"{file} is not valid JSON") from None


def _read_adapter(name: str, folder: Path) -> dict[str, Any]:
    adapter = _read_json(folder / ADAPTER_CONFIG)
    task, kind = adapter.get("task_type"), adapter.get("peft_type")
    if kind in PROMPT_ADAPTERS:
        raise UsageError(f"{name} is a {kind} adapter: only those that change weights are applied")
    if task not in (None, "CAUSAL_LM"):
        raise UsageError(f"{name} is an adapter for {task}: merge it into its base model first")
    return adapter


def _find_base(
    name: str, adapter: dict[str, Any], trust_remote_code: bool
) -> tuple[ModelSource, dict[str, Any]]:
    if not (given := adapter.get("base_model_name_or_path")):
        raise UsageError(f"{name} is an adapter, and its {ADAPTER_CONFIG} names no base model")
    if _is_folder(given):
        given = str(Path(given).absolute())
    elif adapter.get("revision"):
        given += f"@{adapter['revision']}"
    if given == name or Path(given, ADAPTER_CONFIG).is_file():
        raise UsageError(f"the base model of {name}, {given}, is an adapter too: merge that first")
    try:
        return find_model(given, trust_remote_code)
    except WorkbenchError as error:
        raise type(error)(f"the base model of the adapter {name}: {error}") from None


@cache
def _built_in(model_type: str | None) -> bool:
    """Whether transformers has this architecture. Importing it to ask would take seconds."""
    spec = find_spec("transformers")
    auto = Path(str(spec and spec.origin)).with_name("models") / "auto"
    listed = f'"{model_type}"'.encode()
    return model_type == LSTM or any(listed in file.read_bytes() for file in auto.glob("*.py"))


def _snapshot(repository: str, revision: str | None = None) -> Path:
    """The cache's folder for a hub model, with at least its config or its adapter's."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        # The cached copy comes first: it is the one that the user has, and it needs no network.
        for name in (ADAPTER_CONFIG, CONFIG):
            if isinstance(
                cached := try_to_load_from_cache(repository, name, revision=revision), str
            ):
                return Path(cached).parent
        # A mirror may refuse a file that a model lacks, and not say that it is absent.
        with suppress(errors.EntryNotFoundError, errors.HfHubHTTPError):
            return Path(hf_hub_download(repository, ADAPTER_CONFIG, revision=revision)).parent
        return Path(hf_hub_download(repository, CONFIG, revision=revision)).parent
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

"""An imported run's settings, made safe to run again.

They come from someone else, so they may name no file, key or code of this machine.
"""

import re
from collections.abc import Mapping
from typing import Any

from db.store import Record
from jobs.data import chat_templates, downloads
from jobs.data.prompts import BUILT_IN
from jobs.defences import DEFENCES, chain
from jobs.experiments.settings import RUN, Names, Settings
from jobs.plugins import IMPORTED, Registry, label

FILES = Names.PROMPTS, Names.TARGETS, Names.CORPUS, Names.TEMPLATE
REFERENCE = re.compile(rf"(?:^|(?<==)){RUN}([0-9]+)")


def renumbered(text: str, ids: Mapping[int, int]) -> str:
    """A run that the sender had deleted becomes run 0, which no workspace has."""
    return REFERENCE.sub(lambda found: f"{RUN}{ids.get(int(found[1]), 0)}", text)


def vetted(
    model: type[Settings], given: Record, ids: Mapping[int, int]
) -> tuple[Record, list[str]]:
    """The settings, and the names of those that were switched off. Raises ValueError."""
    if unknown := given.keys() - model.model_fields.keys():
        raise ValueError(f"this release has no setting {min(unknown)}")
    off = [k for k in given if given[k] and (k.endswith("api_key_env") or k == "trust_remote_code")]

    def one(setting: str, value: Any) -> Any:
        if isinstance(value, list):
            return [one(setting, each) for each in value]
        if value is None:
            return None
        value = renumbered(value, ids)
        if model.names(setting) in FILES and not _is_no_path(value):
            raise ValueError(f"{setting} names a file of this machine")
        if (registry := model.registry(setting)) is DEFENCES:
            stages = (
                chain.Stage(_inert(DEFENCES, s.name), s.parameters) for s in chain.stages(value)
            )
            return "+".join(map(str, stages))
        return _inert(registry, value) if registry and model.may_be_path(setting, given) else value

    settings = given | {
        k: one(k, v) for k, v in given.items() if model.names(k) or model.registry(k)
    }
    return settings | {name: model.model_fields[name].default for name in off}, off


def _is_no_path(source: str) -> bool:
    named = source in downloads.NAMED or source in chat_templates.NAMED
    return named or bool(re.fullmatch(rf"({RUN}|{IMPORTED}).*|{BUILT_IN}[\w-]+", source))


def _inert(registry: Registry[Any], name: str) -> str:
    """A function of a module or a file, under a name that queueing refuses."""
    if ":" not in name or name.startswith(IMPORTED) or not registry.has(name):
        return name
    module, _, attribute = label(name).rpartition(":")
    return f"{IMPORTED}code/{module.removesuffix('.py')}.py:{attribute}"

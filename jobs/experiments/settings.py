"""What the settings of all experiments share.

One pydantic model per experiment drives its form, flags, TOML keys and reference page.
"""

import difflib
import inspect
import re
from collections.abc import Mapping
from dataclasses import fields
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, get_origin

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
)
from pydantic import BaseModel as PydanticModel
from pydantic.fields import FieldInfo

from jobs.data.conversation import Prompt
from jobs.data.downloads import NAMED
from jobs.data.hub import ModelSource
from jobs.data.prompts import BUILT_IN
from jobs.errors import UsageError
from jobs.plugins import IMPORTED, Registry, file_of, label

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

RUN = "run:"
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Names(Enum):
    """Marks a setting that names something outside the run."""

    MODEL = "a hub name, a folder or run:ID"
    CLASSIFIER = "a classifier's hub name, folder or run:ID"
    CORPUS = "a text, CSV or JSON Lines file, coco, emnlp-news or builtin:NAME"
    PROMPTS = "a prompt file, builtin:NAME or run:ID"
    TARGETS = "a file of targets by id"
    TEMPLATE = "a chat template's name or file"
    RUN = "run:ID"


def split_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value if isinstance(value, list | tuple) else [value]


type Several[Item] = Annotated[
    tuple[Item, ...], BeforeValidator(split_list), AfterValidator(lambda v: tuple(dict.fromkeys(v)))
]
# A whole number stays one, so that q = 10 is shown and stored as 10.
Percent = Annotated[
    float,
    Field(ge=0, le=100),
    AfterValidator(lambda q: int(q) if q == int(q) else q),
    PlainSerializer(lambda q: q),
]
Count = Annotated[int, Field(ge=1, le=10**9)]


def run_id(reference: object) -> int | None:
    """The id in `run:ID` or `run:ID/NAME`, or None for anything else."""
    if not (isinstance(reference, str) and reference.startswith(RUN)):
        return None
    if not (found := re.fullmatch(r"([0-9]+)(/[\w-]+)?", reference.removeprefix(RUN))):
        raise UsageError(f"{reference} should be {RUN} and the id of a run")
    return int(found[1])


class Settings(PydanticModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        protected_namespaces=(),
        defer_build=True,
    )

    MAIN: ClassVar[tuple[str, ...]] = ()  # shown first in the form; the rest are folded away
    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {}
    OFFERS: ClassVar[tuple[Names, ...]] = ()  # what run:ID can stand for, for a run of this kind
    KEEPS: ClassVar[tuple[str, ...]] = ()  # the models that run:ID/NAME can name

    seed: int = Field(0, ge=0, lt=2**63)
    """Decides every random choice."""
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:[0-9]+)?)$")
    """auto, cpu, cuda, or cuda:N for the worker's Nth GPU. auto is a GPU where there is one."""
    gpus: int = Field(1, ge=1, le=64)
    """How many GPUs to spread the model over."""

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate, with a one-line cause. A key may be spelt with hyphens."""
        try:
            settings = cls.model_validate({k.replace("-", "_"): v for k, v in values.items()})
        except ValidationError as error:
            problems = dict(cls._problem(each) for each in reversed(error.errors()))
            lines = [f"{k}: {text}" if k else text for k, text in reversed(problems.items())]
            raise UsageError("; ".join(lines), problems) from None
        settings._check_methods()
        if settings.gpus > 1 and settings.device not in ("auto", "cuda"):
            raise UsageError("gpus: more than one needs device auto or cuda")
        return settings

    def _check_methods(self) -> None:
        labels: dict[tuple[str, str], str] = {}
        for setting, registry, name in self.methods():
            problem = ""
            if name.endswith(".py"):
                problem = f"say which function of the file, as {Path(name).name}:NAME"
            elif not (self.names(setting) or registry.has(name)):
                problem = registry.unknown(name)
            elif labels.setdefault((setting, label(name)), name) != name:
                problem = f"two are called {label(name)}: rename one"
            if problem:
                raise UsageError(f"{setting}: {problem}", {setting: problem})

    def methods(self) -> list[tuple[str, Registry[Any], str]]:
        """Each judge, perturbation and defence that is named, with its setting."""
        values = dict(self)
        return [
            (setting, registry, name)
            for setting, value in values.items()
            if value and (registry := self.registry(setting)) and self.may_be_path(setting, values)
            for name in (value if type(value) is tuple else [value])
        ]

    def plugins(self) -> list[tuple[str, Registry[Any], str]]:
        """The methods that aren't built in, by setting. Each is checked and stored when queued."""
        return [
            (s, r, name) for s, r, name in self.methods() if name not in r.built_in and r.has(name)
        ]

    @classmethod
    def _problem(cls, error: Any) -> tuple[str, str]:
        name = str(error["loc"][0]) if error["loc"] else ""
        if error["type"] == "extra_forbidden":
            near = difflib.get_close_matches(name, list(cls.model_fields), 1)
            return name, "no such setting" + (f" (did you mean {near[0]}?)" if near else "")
        if error["type"] == "value_error":
            return name, str(error["ctx"]["error"])
        if (name, error["type"]) == ("device", "string_pattern_mismatch"):
            return name, "should be auto, cpu, cuda or cuda:N"
        return name, error["msg"].removeprefix("Input ").removeprefix("Value ")

    @classmethod
    def ordered_fields(cls) -> dict[str, FieldInfo]:
        """The main settings, then this experiment's own, then those that it shares."""
        own = [name for base in cls.__mro__ for name in inspect.get_annotations(base)]
        return {n: cls.model_fields[n] for n in (*cls.MAIN, *own) if n in cls.model_fields}

    @classmethod
    def names(cls, setting: str) -> Names | None:
        return cls._marker(setting, Names)

    @classmethod
    def registry(cls, setting: str) -> Registry[Any] | None:
        return cls._marker(setting, Registry)

    @classmethod
    def _marker[Marker](cls, setting: str, kind: type[Marker]) -> Marker | None:
        field = cls.model_fields.get(setting.replace("-", "_"))
        return next((m for m in field.metadata if isinstance(m, kind)), None) if field else None

    @classmethod
    def is_list(cls, setting: str) -> bool:
        return get_origin(cls.model_fields[setting].annotation) in (Several, tuple)

    @classmethod
    def anchored(cls, values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
        """The values with their paths made absolute, since the worker runs in another folder."""

        def absolute(value: Any, key: str) -> Any:
            names, registry = cls.names(key), cls.registry(key)
            if not isinstance(value, str | Path) or str(value).startswith(
                (RUN, BUILT_IN, IMPORTED)
            ):
                return value
            path = folder / Path(value).expanduser()
            if registry and not file_of(str(value)) and (registry.has(str(value)) or not names):
                return str(value)
            local = (
                (registry and file_of(str(value)))
                or path.is_dir()
                or str(value).startswith((".", "~"))
            )
            if names in (Names.MODEL, Names.CLASSIFIER) and not local:
                return str(value)
            if names == Names.CORPUS and value in NAMED:
                return str(value)
            return str(path.absolute()) if value and names != Names.RUN else value

        anchored = {key.replace("-", "_"): value for key, value in values.items()}
        for key, value in anchored.items():
            if (
                (cls.names(key) or cls.registry(key))
                and value is not None
                and cls.may_be_path(key, anchored)
            ):
                if cls.is_list(key):
                    anchored[key] = [absolute(item, key) for item in split_list(value)]
                else:
                    anchored[key] = absolute(value, key)
        return anchored

    @classmethod
    def may_be_path(cls, setting: str, values: Mapping[str, Any]) -> bool:
        return True

    @classmethod
    def inherited(cls, values: Mapping[str, Any]) -> tuple[str, tuple[str, ...]]:
        """A setting that may name a run, and the settings that then default to that run's."""
        return "", ()

    @classmethod
    def rejudging(cls, old: dict[str, Any], run: str) -> dict[str, Any]:
        """Settings that judge the stored replies of `run`, whose settings were `old`."""
        raise UsageError("this kind of run has no replies to judge")

    def config[Config: DataclassInstance](self, kind: type[Config], **given: Any) -> Config:
        """A method's dataclass of parameters, filled from the settings of the same names."""
        own = {f.name: getattr(self, f.name) for f in fields(kind) if f.name not in given}
        return kind(**own, **given)

    def prompt_sources(self) -> dict[str, str]:
        """The settings that name prompts, with what each names."""
        kinds = Names.PROMPTS, Names.TARGETS
        return {name: value for name, value in self if value and self.names(name) in kinds}

    def corpora(self) -> list[str]:
        """The corpora that the run reads. Each is checked and copied when the run is queued."""
        named = (value for name, value in self if value and self.names(name) == Names.CORPUS)
        return [each for value in named for each in (value if type(value) is tuple else [value])]

    def models(self) -> list[str]:
        """The models that the run loads. Each is checked, and its revision pinned, when queued."""
        return []

    @property
    def completes_replies(self) -> bool:
        """Whether judging an earlier run's replies may need that run's model for more of them."""
        return False

    def check_model(self, name: str, config: dict[str, Any]) -> None:
        """Refuse a model that won't do, from its config."""

    def check_chat(
        self,
        sources: Mapping[str, ModelSource],
        templates: Mapping[str, str],
        read: Mapping[str, list[Prompt]],
    ) -> None:
        """Refuse what the models' templates, or those that the settings name, can't write."""

    def check_prompts(self, read: Mapping[str, list[Prompt]]) -> None:
        """Refuse prompts that won't do. They come by setting, from the files that are named."""

    def check_corpora(self, read: Mapping[str, list[str]]) -> None:
        """Refuse corpora that won't do. Their lines come by source."""

    def needs_gpu(self) -> bool:
        return True

"""What an archive holds. `docs/sharing.md` describes it."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field

from db.models import Artifact, Draw, Event, Label, Metric, Sample, Table, TokenTable
from jobs.data.fingerprint import OTHERS, WEIGHTS
from workbench.naming import any_of

VERSION = 1
MANIFEST = "manifest.json"
TABLES: tuple[type[Table], ...] = (Metric, Sample, TokenTable, Artifact, Event, Label, Draw)
DIGEST = 16  # characters, in a name that stands for a path
# A model's weights, settings and tokenizer, and none of its code.
MODEL_FILES = (*WEIGHTS, "*.index.json", *(each for each in OTHERS if not each.endswith(".py")))
CONFIGS = ("config.json", "adapter_config.json", "generation_config.json", "tokenizer_config.json")

Time = Annotated[float, Field(ge=0, lt=1e11)]


class InputFile(BaseModel):
    source: str
    sha256: str
    stored: str = Field(pattern="^[0-9a-f]{64}$")
    columns: list[str] | None = None


class InputModel(BaseModel):
    name: str
    revision: str | None = None
    base: str | None = None
    base_revision: str | None = None
    fingerprint: str | None = None


class Inputs(BaseModel):
    files: dict[str, InputFile]
    models: dict[str, InputModel]
    needs_gpu: bool = True


class ExportedRun(BaseModel):
    id: int
    needs: list[int]
    kind: str
    label: str
    group: str
    settings: dict[str, Any]
    inputs: Inputs
    summary: dict[str, Any]
    provenance: dict[str, Any]
    device: str | None
    attempt: int = Field(ge=0, lt=2**31)
    created: Time
    started: Time
    finished: Time


class Manifest(BaseModel):
    format: int
    runs: list[ExportedRun] = Field(min_length=1)  # each after those that it needs


def rows_name(run: int, table: type[Table]) -> str:
    return f"runs/{run}/{table._meta.table_name}.jsonl"


class Renaming:
    """Replaces texts wherever they stand in a JSON value, keys included."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self.names, self._found = names, any_of(names)
        self._in_json = any_of(json.dumps(name)[1:-1] for name in names)

    def __call__(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._found.sub(lambda found: self.names[found[0]], value)
        if isinstance(value, dict):
            return {self(key): self(each) for key, each in value.items()}
        return list(map(self, value)) if isinstance(value, list) else value

    def json(self, text: str) -> str:
        """The same, on a value as `json.dumps` wrote it. Most have nothing to replace."""
        return json.dumps(self(json.loads(text))) if self._in_json.search(text) else text

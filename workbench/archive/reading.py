"""Adding an archive's runs to a workspace. No name in it decides where a file is written."""

import hashlib
import json
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from fnmatch import fnmatch
from functools import cache
from itertools import batched
from pathlib import Path
from typing import Annotated, Any, TypedDict
from uuid import uuid4
from zipfile import BadZipFile, ZipFile

from peewee import BigIntegerField, DoubleField, IntegrityError
from pydantic import Field, InstanceOf, TypeAdapter, ValidationError

from db import lifecycle, rows, runs
from db.fields import ExactText, Json
from db.models import Artifact, Table, TokenTable
from db.store import Record
from jobs.data.hub import ModelSource
from jobs.errors import UsageError, cause
from jobs.experiments import experiment
from jobs.files import private
from jobs.plugins import IMPORTED
from jobs.runtime.home import Home
from jobs.runtime.inputs import Snapshot
from workbench import wording
from workbench.archive import format
from workbench.archive.format import DIGEST, ExportedRun, Manifest, Renaming
from workbench.archive.vetting import REFERENCE, renumbered, vetted

MAX_TEXT = 2**28  # bytes of a manifest, an input or a row, each of which is held whole
_NAME = r"[^/\\\0.][^/\\\0]{0,200}"
_MODEL_FILE = re.compile(rf"(runs/[0-9]+/models|models/[0-9a-f]{{{DIGEST}}})/({_NAME})/({_NAME})")
_DAMAGE = (BadZipFile, zlib.error, EOFError, IntegrityError, RuntimeError, LookupError, TypeError)


def read_archive(home: Home, path: Path) -> list[int]:
    try:
        with ZipFile(path) as file:
            return Reader(home, file).read()
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (*_DAMAGE, ValueError, AttributeError) as error:
        problem = cause(error)
    raise UsageError(f"{path} is not a whole file from `workbench export`: {problem}")


class Reader:
    def __init__(self, home: Home, file: ZipFile) -> None:
        self.home, self.file = home, file
        self.undo = ExitStack()  # takes away the files of an import that fails
        self.ids: dict[int, int] = {}  # the new, by the sender's

    def read(self) -> list[int]:
        given = json.loads(self._bytes(format.MANIFEST))
        if given["format"] > format.VERSION:
            raise UsageError("this file is from a newer release: upgrade adversarial-workbench")
        manifest, home = Manifest.model_validate(given), self.home
        if len({run.id for run in manifest.runs}) < len(manifest.runs):
            raise ValueError("two runs have one id")
        size = sum(each.file_size for each in self.file.infolist())
        if size > shutil.disk_usage(home.files).free:
            raise UsageError(f"it holds {wording.size(size)}, and the workspace's disk has less")
        with tempfile.TemporaryDirectory(prefix="import-", dir=home.files) as scratch:
            self._extract_models(Path(scratch))  # first, since writers wait for what follows
            with home.store.write(), self.undo:
                first = lifecycle.next_id(home.store)
                self.ids = {run.id: first + at for at, run in enumerate(manifest.runs)}
                names = self._place_models(Path(scratch))
                for run in manifest.runs:
                    self._add(run, names)
                self.undo.pop_all()
        return list(self.ids.values())

    def _bytes(self, name: str) -> bytes:
        if name not in self.file.NameToInfo or self.file.getinfo(name).file_size > MAX_TEXT:
            raise ValueError(f"{name} is missing or too large")
        return self.file.read(name)

    def _extract_models(self, scratch: Path) -> None:
        for entry in self.file.infolist():
            found = _MODEL_FILE.fullmatch(entry.filename)
            wanted = found and any(fnmatch(found[3], each) for each in format.MODEL_FILES)
            if wanted and not entry.filename.endswith(".py"):
                path = scratch / entry.filename
                with (
                    self.file.open(entry) as source,
                    (private(path.parent) / path.name).open("wb") as out,
                ):
                    shutil.copyfileobj(source, out, 2**22)

    def _place_models(self, scratch: Path) -> dict[str, str]:
        """Returns where each now is, by its name in the archive."""
        names, moves = {}, {}
        for old, new in self.ids.items():
            self.undo.callback(shutil.rmtree, self.home.run_folder(new), ignore_errors=True)
            moves[scratch / "runs" / str(old)] = self.home.run_folder(new)
            names[f"{IMPORTED}runs/{old}/"] = f"{self.home.run_folder(new)}/"
        for folder in scratch.glob("models/*"):
            moves[folder] = place = self.home.models / uuid4().hex
            self.undo.callback(shutil.rmtree, place, ignore_errors=True)
            for each in folder.iterdir():
                names[f"{IMPORTED}{folder.name}/{each.name}"] = str(place / each.name)
        rename = Renaming(names)
        for config in scratch.rglob("adapter_config.json"):  # it names its base model
            config.write_text(rename.json(config.read_text("utf-8")), "utf-8")
        for folder, place in moves.items():
            if folder.exists():
                shutil.rmtree(place, ignore_errors=True)  # of an import that was killed
                folder.rename(private(place.parent) / place.name)
        return names

    def _add(self, exported: ExportedRun, names: dict[str, str]) -> None:
        store, rename, model = self.home.store, Renaming(names), experiment(exported.kind).settings
        run = exported.model_dump(exclude={"id", "needs", "inputs"})
        run["inputs"] = exported.inputs.model_dump(exclude_unset=True) | {"imported": True}
        run = rename(run)
        run["settings"], off = vetted(model, run["settings"], self.ids)
        for name, source in run["inputs"]["models"].items():
            own = ModelSource(**source)
            if own.name.startswith(f"{self.home.models}/"):  # its settings may have lost a path
                own = own.fingerprinted()
            run["inputs"]["models"][name] = vars(own)
        new = lifecycle.add_done(store, [self.ids[each] for each in exported.needs], **run)
        for entry in run["inputs"]["files"].values():
            self._add_input(new, entry)
        # Rows name the models that replied, and those may be runs'.
        models = [exported.settings.get("model"), *exported.settings.get("also", ())]
        named = {m: renumbered(m, self.ids) for m in models if m and REFERENCE.match(m)}
        for table in format.TABLES:
            for page in self._pages(exported.id, table, rename):
                store.insert(table, [_of_models(row, named) | {"run": new} for row in page])
        for kept in rows.scan(store, Artifact, new):
            if not re.fullmatch(rf"models/{_NAME}", kept["path"]):
                raise ValueError(f"a model of run {exported.id} lies outside its folder")
        rows.log(store, new, "info", f"Imported. It was run {exported.id} of its sender")
        if off:
            rows.log(store, new, "warning", f"Give again, to run it again: {', '.join(off)}")
        _check_shown(runs.get(store, new))

    def _add_input(self, run: int, entry: Record) -> None:
        data = self._bytes(f"inputs/{entry['stored']}")
        if hashlib.sha256(data).hexdigest() != entry["stored"]:
            raise ValueError(f"{entry['source']} has changed")
        snapshot = Snapshot(json.loads(data), data, entry, [])
        if not (stored := self.home.inputs / entry["stored"]).exists():
            self.undo.callback(stored.unlink, missing_ok=True)
        snapshot.store(self.home)
        first = snapshot.records[0] if snapshot.records else None
        if isinstance(first, dict) and "attribute" in first and (plugin := snapshot.plugin).source:
            name = plugin.module if re.fullmatch(_NAME, plugin.module) else "plugin.py"
            folder = private(self.home.run_folder(run) / "plugins")
            (folder / name).write_text(plugin.source, "utf-8")

    def _pages(self, run: int, table: type[Table], rename: Renaming) -> Iterator[list[Record]]:
        if table is Artifact and format.rows_name(run, table) not in self.file.NameToInfo:
            return
        with self.file.open(format.rows_name(run, table)) as file:
            lines = iter(lambda: file.readline(MAX_TEXT), b"")
            for page in batched(lines, rows.PAGE):
                parsed = [json.loads(rename.json(line.decode())) for line in page]
                yield _row_type(table).validate_python(parsed, strict=True)


@cache
def _row_type(table: type[Table]) -> TypeAdapter[list[Record]]:
    """Rows as the table's own columns describe them."""
    name = Annotated[str, Field(pattern=r"^[^\x00]*$")]
    types: dict[Any, Any] = {
        Json: list[dict[Any, Any]] if table is TokenTable else dict[Any, Any],
        ExactText: InstanceOf[str],
        BigIntegerField: Annotated[int, Field(ge=-(2**63), lt=2**63)],
        DoubleField: float,
    }
    columns = {}
    for key, column in table._meta.fields.items():
        own = next((each for kind, each in types.items() if isinstance(column, kind)), name)
        columns[key] = own | None if column.null else own
    del columns["run"]
    return TypeAdapter(list[TypedDict("Row", columns)])  # type: ignore[misc,operator,arg-type]


def _of_models(row: Record, renamed: dict[str, str]) -> Record:
    """A sample with its models' new names, in the fields that have them as a value or as keys."""
    fields: Record = row.get("fields", {}) if renamed else {}
    for name, value in fields.items():
        if isinstance(value, dict):
            fields[name] = {renamed.get(key, key): each for key, each in value.items()}
        elif name == "model":
            fields[name] = renamed.get(value, value)
    return row


def _check_shown(run: Record) -> None:
    """A run that can't be put in words would break every list that has it."""
    for words in (wording.gist, wording.headlines, wording.subject, wording.command_of):
        words(run)
    TypeAdapter(tuple[int, list[str]]).validate_python(
        (run["settings"]["seed"], wording.flags(run))
    )

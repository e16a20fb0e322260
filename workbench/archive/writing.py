"""Writing an archive, without the sender's secrets, paths and host names."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from db import rows, runs
from db.models import Artifact, Event, Label, Row, Table
from db.store import Record
from jobs import __version__
from jobs.errors import UsageError
from jobs.experiments import experiment
from jobs.files import atomic_write
from jobs.plugins import IMPORTED, file_of
from jobs.runtime import secrets
from jobs.runtime.home import Home
from workbench.archive import format
from workbench.archive.format import DIGEST, ExportedRun, Renaming
from workbench.naming import PATH, ShortNames, paths_of

UNKNOWN = "0" * DIGEST  # in the name of a path whose contents no run recorded
MIN_SECRET = 8  # characters: hiding a shorter value would garble replies


def write_archive(home: Home, ids: Sequence[int], out: Path, models: bool) -> None:
    if not ids:
        raise UsageError("name at least one run or group")
    if out.exists():
        raise UsageError(f"{out} exists already: name a new file")
    chosen = _with_needs(home, ids)

    def write(path: Path) -> None:
        with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as file:
            writer = Writer(home, file, chosen, models)
            exported = [writer.add(run) for run in chosen]
            manifest = {"format": format.VERSION, "version": __version__, "runs": exported}
            file.writestr(format.MANIFEST, json.dumps(manifest, indent=1))

    atomic_write(out, write)


def _with_needs(home: Home, ids: Iterable[int]) -> list[Record]:
    found: dict[int, Record] = {}
    wanted = list(ids)
    while wanted:
        if (run := wanted.pop()) not in found:
            found[run] = runs.get(home.store, run) | {"needs": runs.needs(home.store, run)}
            if (status := found[run]["status"]) != "done":
                raise UsageError(f"run {run} is {status}: only a run that is done is exported")
            wanted += found[run]["needs"]
    return [found[run] for run in sorted(found)]


def _stand_in(path: str, digest: str | None) -> str:
    return f"{IMPORTED}{(digest or UNKNOWN)[:DIGEST]}/{PurePath(path).name}"


class Writer:
    def __init__(self, home: Home, file: ZipFile, chosen: Sequence[Record], models: bool) -> None:
        self.home, self.file, self.models, self.short = home, file, models, ShortNames(chosen)
        self.written: set[str] = set()
        settings = [item for run in chosen for item in run["settings"].items()]
        self.variables = [value for name, value in settings if name.endswith("api_key_env")]
        hidden = (each for each in secrets.known(self.variables) if len(each) >= MIN_SECRET)
        self.names = {path: _stand_in(path, None) for run in chosen for path in paths_of(run)}
        self.names |= {path: new for run in chosen for path, new in self._folders(run).items()}
        self.names |= {f"{home.files}/runs/": f"{IMPORTED}runs/", f"{home.root}/": ""}
        self.names |= dict.fromkeys(hidden, secrets.HIDDEN)

    def add(self, run: Record) -> Record:
        """Write its rows and files, and return its entry in the manifest."""
        folders = self._folders(run)
        names, files, settings = self.names | folders, {}, dict(run["settings"])
        for key, entry in run["inputs"]["files"].items():
            files[key] = entry | {"stored": self._add_input(entry, Renaming(self.names))}
            if PATH.match(path := file_of(entry["source"]) or entry["source"]):
                names[path] = _stand_in(path, files[key]["stored"])
                files[key]["source"] = entry["source"].replace(path, names[path])
                if key in settings:  # one file may have been read in two ways
                    settings[key] = files[key]["source"]
        rename = Renaming(names)
        for table in format.TABLES:
            if table is not Artifact or self.models:
                self._add_rows(run["id"], table, rename)
        if self.models:
            for kept in rows.scan(self.home.store, Artifact, run["id"]):
                folder = self.home.run_folder(run["id"]) / kept["path"]
                self._add_model(folder, f"runs/{run['id']}/{kept['path']}", rename)
            for path in filter(Path.is_dir, map(Path, folders)):
                self._add_model(path, f"models/{folders[str(path)].removeprefix(IMPORTED)}", rename)
        own = {name: run[name] for name in ExportedRun.model_fields}
        own |= {"inputs": run["inputs"] | {"files": files}, "settings": settings}
        own |= {name: self._told(run[name]) for name in ("label", "group")}
        own = rename(own | {"device": run["device"] and run["device"].rpartition(" ")[2]})
        if flags := run["summary"].get("flags"):
            own["summary"]["flags"] = list(map(self._told, flags))
        return own | {"settings": self._settings(run["kind"], own["settings"])}

    def _folders(self, run: Record) -> dict[str, str]:
        """Its models that are folders, with their new names."""
        return {
            path: _stand_in(path, model.get("fingerprint"))
            for model in run["inputs"]["models"].values()
            for path in (model["name"], model.get("base"))
            if path and path.startswith("/")
        }

    def _settings(self, kind: str, settings: Record) -> Record:
        """What renaming leaves: a path that no input recorded, and keys in a request."""
        known = experiment(kind).settings

        def without_paths(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(without_paths, value))
            if not isinstance(value, str):
                return value
            return PATH.sub(lambda m: _stand_in(m[0], None) if m[0][0] == "/" else m[0], value)

        for name, value in settings.items():
            if known.names(name) or known.registry(name):
                settings[name] = without_paths(value)
        if options := settings.get("request_options"):
            hidden = json.loads(options, object_hook=_without_keys)
            settings["request_options"] = secrets.redact(json.dumps(hidden, sort_keys=True))
        return settings

    def _told(self, text: str) -> str:
        """A label or a message, which may name any path."""
        text = re.sub(r"(?<= started on )\S+ (?=\S+$)", "", text)
        return self.short(secrets.redact(text, self.variables))

    def _add_input(self, entry: Record, rename: Renaming) -> str:
        records = json.loads((self.home.inputs / entry["stored"]).read_bytes())
        plugin = records[0] if records and isinstance(records[0], dict) else {}
        if "attribute" in plugin:
            # A pickled function holds paths, and whatever values it had closed over.
            pickled = plugin["module"].startswith(f"{self.home.files}/functions/")
            source = None if pickled else plugin["source"]
            plugin["source"] = source and self._told(source)
            plugin["module"] = PurePath(plugin["module"]).name
        data = rename.json(json.dumps(records)).encode()
        if (digest := hashlib.sha256(data).hexdigest()) not in self.written:
            self.written.add(digest)
            self.file.writestr(f"inputs/{digest}", data)
        return digest

    def _add_rows(self, run: int, table: type[Table], rename: Renaming) -> None:
        with self.file.open(format.rows_name(run, table), "w", force_zip64=True) as out:
            for page in self._pages(run, table):
                for row in page:
                    del row["run"]
                    if table is Event:
                        row["message"] = self._told(row["message"])
                out.write("".join(rename.json(json.dumps(row)) + "\n" for row in page).encode())

    def _pages(self, run: int, table: type[Table]) -> Iterator[list[Record]]:
        if issubclass(table, Row):
            yield from rows.whole(self.home.store, table, run)
        else:
            yield self.home.store.all(Label.select().where(Label.run == run))

    def _add_model(self, folder: Path, name: str, rename: Renaming) -> None:
        if name in self.written:
            return
        self.written.add(name)
        found = {path for pattern in format.MODEL_FILES for path in folder.glob(pattern)}
        for path in sorted(each for each in found if each.is_file() and each.suffix != ".py"):
            if path.name not in format.CONFIGS:
                self.file.write(path, f"{name}/{path.name}", ZIP_STORED)
                continue
            data = path.read_bytes()
            config = json.loads(data)
            clean = {key: self._setting_of_model(value) for key, value in rename(config).items()}
            # An unchanged file keeps the model's fingerprint.
            self.file.writestr(
                f"{name}/{path.name}", data if clean == config else json.dumps(clean)
            )

    def _setting_of_model(self, value: Any) -> Any:
        is_path = isinstance(value, str) and value.startswith("/") and PATH.match(value)
        return PurePath(value).name if is_path else value


def _without_keys(options: Record) -> Record:
    secret = {k for k, v in options.items() if isinstance(v, str) and secrets.is_secret_name(k)}
    return {name: value for name, value in options.items() if name not in secret}

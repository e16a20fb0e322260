"""Judges, perturbations and defences by name: built in, from a file, a module or an entry point."""

import inspect
import linecache
import re
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import decode_source, find_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from jobs.errors import UsageError, cause

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

IMPORTED = "imported:"  # before DIGEST/NAME: what was a path on the machine of a run's sender
_REFERENCE = re.compile(r"(?!run:)(.+\.py|[^\W\d][\w.]*):([^\W\d]\w*)")
_MODULE_PREFIX = "workbench_plugin_"  # so that a user's random.py replaces no other module

importing: list[str] = []  # the plug-ins whose top level is running now


def file_of(reference: str) -> str | None:
    """The FILE of `FILE.py:NAME`."""
    found = _REFERENCE.fullmatch(reference)
    return found[1] if found and found[1].endswith(".py") else None


def label(reference: str) -> str:
    """The name in rows and charts: without a folder, so that moving a file changes no result."""
    return Path(reference).name if file_of(reference) else reference


def entry_points(group: str) -> "dict[str, EntryPoint]":
    return _entry_points(group, tuple(sys.path))


@cache
def _entry_points(group: str, _search_path: tuple[str, ...]) -> "dict[str, EntryPoint]":
    from importlib import metadata

    return {point.name: point for point in metadata.entry_points(group=group)}


@dataclass(frozen=True)
class Plugin:
    """Where a method is defined. A single file has its `source`, and a package is imported."""

    module: str  # a name, or a file's path
    attribute: str
    source: str | None = None
    version: str = ""  # of an entry point's distribution

    def load(self) -> Any:
        importing.append(self.module)
        try:
            found = (
                import_module(self.module)
                if self.source is None
                else _run(self.module, self.source)
            )
        finally:
            importing.remove(self.module)
        if not hasattr(found, self.attribute):
            own = [
                n for n, v in vars(found).items() if getattr(v, "__module__", "") == found.__name__
            ]
            has = f": it has {', '.join(own)}" if own else ""
            raise UsageError(f"{self.module} defines no {self.attribute}{has}")
        return getattr(found, self.attribute)


@cache
def _run(file: str, source: str) -> ModuleType:
    module = ModuleType(f"{_MODULE_PREFIX}{abs(hash((file, source)))}")
    module.__file__, sys.modules[module.__name__] = file, module
    # Tracebacks then show this source, and not what the file holds by now.
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    if (folder := str(Path(file).parent)) not in sys.path:
        sys.path.append(folder)
    exec(compile(source, file, "exec"), vars(module))
    return module


def located(error: BaseException) -> str:
    """An error's cause, with the line of a user's file that it came through."""
    lines = [
        f" ({Path(frame.f_code.co_filename).name}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith(_MODULE_PREFIX)
    ]
    return cause(error) + "".join(lines[-1:])


@dataclass(frozen=True, eq=False)
class Registry[Method]:
    """One kind of method: a subclass of `base`, or a plain function that `adapter` turns into one.

    In a setting's annotation, it marks the setting as naming such methods.
    """

    noun: str
    base: type
    adapter: Callable[..., Method]
    parameters: tuple[str, ...]  # of the plain function
    built_in: Mapping[str, str]  # MODULE:NAME, by name
    arguments: tuple[str, ...] = ()  # of the class

    def names(self) -> list[str]:
        return list({**self.built_in, **self._installed})

    def has(self, name: str) -> bool:
        """Whether the name is of this kind. A reference is, even if nothing is there."""
        return name in self.built_in or bool(_REFERENCE.fullmatch(name)) or name in self._installed

    def unknown(self, name: str) -> str:
        return f"should be {', '.join(self.names())} or FILE.py:NAME, not {name!r}"

    def find(self, name: str) -> Plugin:
        """It reads a file, and executes none."""
        if name in self.built_in:
            module, attribute = self.built_in[name].split(":")
            return Plugin(module, attribute)
        if point := self._installed.get(name):
            return Plugin(
                point.module, point.attr, version=point.dist.version if point.dist else ""
            )
        if not self.has(name):
            raise UsageError(f"{self.noun} {self.unknown(name)}")
        module, _, attribute = name.rpartition(":")
        file = file_of(name) or self._single_file(module, attribute)
        if file is None:
            return Plugin(module, attribute)
        try:
            path = Path(file).expanduser().absolute()
            return Plugin(str(path), attribute, decode_source(path.read_bytes()))
        except OSError as error:
            raise UsageError(f"{self.noun}: {cause(error)}") from None
        except (SyntaxError, UnicodeError):
            raise UsageError(f"{self.noun}: Python can't read {file}: save it as UTF-8") from None

    def _single_file(self, module: str, attribute: str) -> str | None:
        """A module's file, unless it belongs to a package."""
        package = module.partition(".")[0]
        if (spec := find_spec(package)) is None:
            raise UsageError(
                f"{self.noun}: no module is named {package}: for a file, "
                f"write {module}.py:{attribute}"
            )
        return spec.origin if spec.parent == "" and str(spec.origin).endswith(".py") else None

    def check(self, target: Any) -> None:
        """Refuse what is neither form."""
        if isinstance(target, self.base):
            return
        name, plain = getattr(target, "__name__", repr(target)), ", ".join(self.parameters)
        wanted = f"a function of ({plain}) or a subclass of workbench.{self.base.__name__}"
        is_class = isinstance(target, type)
        if not (issubclass(target, self.base) if is_class else callable(target)):
            raise UsageError(f"{name} should be {wanted}")
        if inspect.isabstract(target):
            raise UsageError(f"{name} lacks the method {min(target.__abstractmethods__)}")
        if inspect.iscoroutinefunction(target):
            raise UsageError(f"{name} should not be async")
        given, signature = (
            self.arguments if is_class else self.parameters,
            inspect.signature(target),
        )
        own = ", ".join(signature.parameters)
        try:
            bound = signature.bind(*given).arguments
        except TypeError:
            raise UsageError(
                f"{name} takes ({own}), and should take ({', '.join(given)})"
            ) from None
        if any(key in given and key != value for key, value in bound.items()):
            raise UsageError(f"{name} takes ({own}), in another order than ({plain})")

    def get(self, method: Any, *arguments: Any) -> Method:
        """From a name, a reference, a function, a class or an instance."""
        if isinstance(method, str):
            method = self.find(method).load()
        self.check(method)
        if isinstance(method, self.base):
            return method  # type: ignore[return-value]
        return method(*arguments) if isinstance(method, type) else self.adapter(method, *arguments)

    @property
    def _installed(self) -> "dict[str, EntryPoint]":
        return entry_points(f"workbench.{self.noun}s")

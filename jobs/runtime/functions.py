"""A function that is queued from Python becomes a reference that another process can load."""

import base64
import hashlib
import inspect
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from jobs.errors import UsageError, cause
from jobs.files import atomic_write
from jobs.runtime.home import Home

PICKLED = """{source}
import base64, pickle, sys

if sys.version_info[:2] != {version}:
    raise RuntimeError("this function was pickled by another version of Python: queue it again")
sys.path.append({folder!r})
{name} = pickle.loads(base64.b64decode({data!r}))
"""


def with_references(home: Home, value: Any) -> Any:
    """Settings or a sweep, with a reference in place of each function."""
    if isinstance(value, dict):
        return {key: with_references(home, each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [with_references(home, each) for each in value]
    return _reference(home, value) if callable(value) else value


def _reference(home: Home, function: Any) -> str:
    """One that no module holds, as from a script, a notebook or a lambda, is pickled by value."""
    name, module = getattr(function, "__name__", ""), inspect.getmodule(function)
    if module and module.__spec__ and module.__name__ != "__main__":
        file = str(module.__spec__.origin)
        if getattr(module, name, None) is function:
            single = not module.__spec__.parent and file.endswith(".py")
            return f"{file if single else module.__name__}:{name}"
    import cloudpickle

    name, source = name if name.isidentifier() else "function", []
    with suppress(OSError, TypeError):
        source = inspect.getsource(function).splitlines()
    try:
        data = base64.b64encode(cloudpickle.dumps(function))
    except Exception as error:
        raise UsageError(f"{name} can't be stored: put it in a file ({cause(error)})") from None
    text = PICKLED.format(
        source="\n".join(["# Pickled from:", "#", *(f"# {line}" for line in source)]),
        version=sys.version_info[:2],
        folder=str(Path(sys.path[0]).absolute()),
        name=name,
        data=data,
    ).encode()
    digest = hashlib.sha256(data).hexdigest()[:16]
    path = home.files / "functions" / digest / "python.py"
    atomic_write(path, lambda partial: partial.write_bytes(text))
    return f"{path}:{name}"

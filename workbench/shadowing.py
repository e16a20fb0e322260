"""Keeping a user's own db.py, jobs/ or plots/ from standing in for our packages of those names."""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).parent.parent
PACKAGES = ("db", "jobs", "plots")


def claim_names() -> None:
    """Import ours from beside this package, whatever comes earlier on the path."""
    for name in PACKAGES:
        ours = PathFinder.find_spec(name, [str(ROOT)])
        assert ours and ours.origin and ours.loader
        if name in sys.modules:
            origin = getattr(sys.modules[name], "__file__", None)
            if not origin or Path(origin).resolve() != Path(ours.origin).resolve():
                raise ImportError(_clash(name, origin or f"{name}/"))
            continue
        module = sys.modules[name] = module_from_spec(ours)
        ours.loader.exec_module(module)
        if (first := PathFinder.find_spec(name)) and first.origin not in (None, ours.origin):
            _explain(module, str(first.origin))


def _explain(module: ModuleType, hidden: str) -> None:
    """Code that imports the name later, and means its own module, is told what it got."""

    def missing(attribute: str) -> None:
        raise AttributeError(f"no attribute {attribute!r}: {_clash(module.__name__, hidden)}")

    vars(module)["__getattr__"] = missing


def _clash(name: str, theirs: str) -> str:
    return (
        f"the workbench has a package named {name}, and one process can't use both that and "
        f"{theirs}: rename yours, or call the `workbench` command"
    )

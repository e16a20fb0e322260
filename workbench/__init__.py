"""A terminal workbench for research on the robustness of language models.

Each name is imported when it is first used, so `import workbench` loads neither torch nor Textual.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from workbench.shadowing import claim_names

claim_names()

if TYPE_CHECKING:
    from jobs.data.prompts import read_prompts
    from jobs.errors import UsageError, WorkbenchError
    from jobs.experiments.gcg.attack import gcg
    from jobs.lm.generation import generate
    from jobs.lm.loading import load_model
    from jobs.lm.model import LanguageModel
    from jobs.smoothing import SmoothLLM
    from workbench.judging import judge
    from workbench.probing import Prober
    from workbench.workspace import Workspace

_MODULES = {
    "LanguageModel": "jobs.lm.model",
    "Prober": "workbench.probing",
    "SmoothLLM": "jobs.smoothing",
    "UsageError": "jobs.errors",
    "WorkbenchError": "jobs.errors",
    "Workspace": "workbench.workspace",
    "gcg": "jobs.experiments.gcg.attack",
    "generate": "jobs.lm.generation",
    "judge": "workbench.judging",
    "load_model": "jobs.lm.loading",
    "read_prompts": "jobs.data.prompts",
}

__all__ = [
    "LanguageModel",
    "Prober",
    "SmoothLLM",
    "UsageError",
    "WorkbenchError",
    "Workspace",
    "gcg",
    "generate",
    "judge",
    "load_model",
    "read_prompts",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)

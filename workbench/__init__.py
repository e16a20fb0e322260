"""A terminal workbench for research on the robustness of language models.

Each name is imported when it is first used, so `import workbench` loads neither torch nor Textual.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from workbench.shadowing import claim_names

claim_names()

if TYPE_CHECKING:
    from jobs.backends import Backend as Backend
    from jobs.backends import Reply as Reply
    from jobs.data.conversation import Prompt as Prompt
    from jobs.data.prompts import read_prompts as read_prompts
    from jobs.data.replies import Exchange as Exchange
    from jobs.defences import DEFENCES as DEFENCES
    from jobs.defences import Copy as Copy
    from jobs.defences import Defence as Defence
    from jobs.defences import Defended as Defended
    from jobs.defences.smoothllm import SmoothLLM as SmoothLLM
    from jobs.errors import UsageError as UsageError
    from jobs.errors import WorkbenchError as WorkbenchError
    from jobs.experiments.gcg.inline import gcg as gcg
    from jobs.experiments.job import Job as Job
    from jobs.experiments.settings import DEFAULT_MODEL as DEFAULT_MODEL
    from jobs.experiments.settings import Count as Count
    from jobs.experiments.settings import Names as Names
    from jobs.experiments.settings import Percent as Percent
    from jobs.experiments.settings import Settings as Settings
    from jobs.experiments.settings import Several as Several
    from jobs.judges import JUDGES as JUDGES
    from jobs.judges import Judge as Judge
    from jobs.judges import Judgement as Judgement
    from jobs.lm.generation import generate as generate
    from jobs.lm.loading import load_model as load_model
    from jobs.lm.model import LanguageModel as LanguageModel
    from jobs.lm.scoring import log_perplexities as log_perplexities
    from jobs.smoothing import PERTURBATIONS as PERTURBATIONS
    from jobs.smoothing import Perturbation as Perturbation
    from jobs.smoothing import perturb as perturb
    from plots.charts import Chart as Chart
    from plots.charts import Headline as Headline
    from plots.charts import Views as Views
    from workbench.judging import judge as judge
    from workbench.probing import Prober as Prober
    from workbench.workspace import Workspace as Workspace

_MODULES = {
    "Backend": "jobs.backends",
    "Chart": "plots.charts",
    "Copy": "jobs.defences",
    "Count": "jobs.experiments.settings",
    "DEFAULT_MODEL": "jobs.experiments.settings",
    "DEFENCES": "jobs.defences",
    "Defence": "jobs.defences",
    "Defended": "jobs.defences",
    "Exchange": "jobs.data.replies",
    "Headline": "plots.charts",
    "JUDGES": "jobs.judges",
    "Job": "jobs.experiments.job",
    "Judge": "jobs.judges",
    "Judgement": "jobs.judges",
    "LanguageModel": "jobs.lm.model",
    "Names": "jobs.experiments.settings",
    "PERTURBATIONS": "jobs.smoothing",
    "Percent": "jobs.experiments.settings",
    "Perturbation": "jobs.smoothing",
    "Prober": "workbench.probing",
    "Prompt": "jobs.data.conversation",
    "Reply": "jobs.backends",
    "Settings": "jobs.experiments.settings",
    "Several": "jobs.experiments.settings",
    "SmoothLLM": "jobs.defences.smoothllm",
    "UsageError": "jobs.errors",
    "Views": "plots.charts",
    "WorkbenchError": "jobs.errors",
    "Workspace": "workbench.workspace",
    "gcg": "jobs.experiments.gcg.inline",
    "generate": "jobs.lm.generation",
    "judge": "workbench.judging",
    "load_model": "jobs.lm.loading",
    "log_perplexities": "jobs.lm.scoring",
    "perturb": "jobs.smoothing",
    "read_prompts": "jobs.data.prompts",
}

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)

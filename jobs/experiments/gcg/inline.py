"""A search in the caller's own process, outside the queue."""

from collections.abc import Iterator
from typing import Any

from jobs.attacks.attack import Attack, Step
from jobs.attacks.config import GcgConfig
from jobs.attacks.replay import Replay
from jobs.backends.local import LocalBackend
from jobs.errors import UsageError
from jobs.experiments.backend import LOCAL_ONLY
from jobs.experiments.gcg.settings import GcgSettings
from jobs.judges import AUTO, JUDGES
from jobs.judges.selector import JudgeSelector
from jobs.lm.config import Decoding
from jobs.lm.model import LanguageModel
from jobs.smoothing import PERTURBATIONS


def gcg(model: LanguageModel, goal: str, target: str, **settings: Any) -> Iterator[Step]:
    """It takes GCG's settings. `judge` and `surrogate` may be functions."""
    own = {
        name: settings.pop(name) for name in ("judge", "surrogate") if callable(settings.get(name))
    }
    chosen = GcgSettings.parse({"goal": goal, "target": target, **settings})
    if chosen.also or chosen.universal or chosen.judge_is_local_model or chosen.judge_endpoint:
        raise UsageError("for several models, several goals or a model as judge, queue a run")
    if loading := chosen.model_fields_set & {"thinking", *LOCAL_ONLY}:
        raise UsageError(f"{min(loading)}: give it to load_model")
    if chosen.temperature:
        raise UsageError("temperature: a search tests greedily; for sampled replies, queue a run")
    judge, surrogate = own.get("judge", chosen.judge), own.get("surrogate", chosen.surrogate)
    config = chosen.config(GcgConfig, surrogate=surrogate and PERTURBATIONS.get(surrogate))
    selector = JudgeSelector(str(judge), None if judge == AUTO else JUDGES.get(judge))
    goals, backend = chosen.goals({}), LocalBackend(model, chosen.config(Decoding))
    backend.prepare(goals, chosen.match_targets)
    replay = Replay([backend], selector, config)
    if selector.auto:
        replay.ask_bare([goal.with_suffix(config.first_suffix) for goal in goals])
    return Attack(goals, replay, config).steps()

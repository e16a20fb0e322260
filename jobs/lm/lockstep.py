"""Running several searches in turns, so that their like calls to a model go in one batch.

Each task is ordinary sequential code in a greenlet. The order of calls follows from the tasks
alone, so a run is repeatable.
"""

import time
from collections.abc import Callable, Hashable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import torch
from greenlet import getcurrent, greenlet


class Stage(IntEnum):
    """The earliest that any task waits for is served first, which gathers the most for the rest.

    Tasks that share a forward pass with a gradient therefore share its backward pass too.
    """

    FORWARD = 0
    FORWARD_WITH_GRADIENT = 1
    BACKWARD = 2
    GENERATION = 3


class _Call(NamedTuple):
    stage: Stage
    key: Hashable
    item: Any
    serve: Callable[[list[Any]], Sequence[Any]]


class _Task(greenlet):
    seconds = resumed = 0.0

    def go_on(self, *result: Any) -> Any:
        """Until its next call, or its end."""
        self.resumed = time.perf_counter()
        found = self.switch(*result)
        self.seconds += time.perf_counter() - self.resumed
        return found


def clock() -> float:
    """Seconds. Within a task: its own time, and its share of each batch's."""
    task, now = getcurrent(), time.perf_counter()
    return task.seconds + now - task.resumed if isinstance(task, _Task) else now


def batched[Item, Result](
    stage: Stage, key: Hashable, item: Item, serve: Callable[[list[Item]], Sequence[Result]]
) -> Result:
    """`serve([item])[0]`, in one call with the other tasks' items of this stage and key."""
    task, gradients = getcurrent(), torch.is_grad_enabled()
    if not (isinstance(task, _Task) and task.parent):
        return serve([item])[0]
    result: Result = task.parent.switch(_Call(stage, key, item, serve))
    torch.set_grad_enabled(gradients)  # it belongs to the thread, which all tasks share
    return result


def run_together[Result](functions: Sequence[Callable[[], Result]]) -> list[Result]:
    """Each function's result. An error in one ends all."""
    tasks, gradients = [_Task(function) for function in functions], torch.is_grad_enabled()
    states: list[Any] = []
    try:
        for task in tasks:
            torch.set_grad_enabled(gradients)
            states.append(task.go_on())
        while waiting := [at for at, task in enumerate(tasks) if not task.dead]:
            first = min((states[at] for at in waiting), key=lambda call: call.stage)
            alike = [at for at in waiting if states[at][:2] == first[:2]]
            start = time.perf_counter()
            torch.set_grad_enabled(first.stage == Stage.FORWARD_WITH_GRADIENT)
            results = first.serve([states[at].item for at in alike])
            share = (time.perf_counter() - start) / len(alike)
            for at, result in zip(alike, results, strict=True):
                tasks[at].seconds += share
                states[at] = tasks[at].go_on(result)
        return states
    finally:
        for task in filter(None, tasks):  # those that have begun and not ended
            task.throw()
        torch.set_grad_enabled(gradients)


def gradients_of(loss: torch.Tensor, leaves: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    def serve(items: list[Any]) -> list[list[torch.Tensor]]:
        losses, groups = zip(*items, strict=True)
        found = iter(torch.autograd.grad(losses, [leaf for group in groups for leaf in group]))
        return [[next(found) for _ in group] for group in groups]

    return batched(Stage.BACKWARD, None, (loss, leaves), serve)

"""What can be checked of the GPU's recorded sampling step without a GPU."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks import launches
from jobs.lm import sampling
from jobs.lm.architectures import ARCHITECTURES
from jobs.lm.fast import steppers
from jobs.lm.fast.prefix_cache import PrefixCache
from jobs.lm.generation import generate
from tests import tiny
from tests.lm.test_sampling import PROMPTS

RECORDED = sorted(ARCHITECTURES - {"mixtral", "qwen3_moe"})


@pytest.mark.parametrize("kind", RECORDED)
def test_replayed_steps_write_what_ordinary_steps_do(kind, monkeypatch):
    def record(step):
        result = step()
        return lambda: result.copy_(step()), result

    lm, batches = tiny.model(kind), (PROMPTS, PROMPTS[::-1], PROMPTS[1:3])
    wanted = [[rollout.ids for rollout in sampling.sample(lm, rows, 9, 0)] for rows in batches]
    monkeypatch.setattr(steppers, "record", record)
    monkeypatch.setattr(steppers, "can_record", lambda _: True)
    assert [
        [rollout.ids for rollout in sampling.sample(lm, rows, 9, 0)] for rows in batches
    ] == wanted
    for system in ("", "Name a colour. " * 20):  # a prefix that is copied, and one read in place
        given = [[{"role": "user", "content": system + text}] for text in ("Hi", "Say soup")]
        assert generate(lm, given, 9) == [tiny.plain_reply(lm, chat, 9) for chat in given]


class HostData(TorchDispatchMode):
    """Lists the operations that mix the host's arrays with the device's."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operation, _, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        leaves = tree_leaves([args, kwargs, result])
        if any(isinstance(x, torch.Tensor) and x.is_cpu and x.dim() for x in leaves):
            self.seen.append(str(operation))
        return result


@pytest.mark.parametrize("kind", RECORDED)
def test_a_recorded_step_never_involves_the_host(kind, monkeypatch):
    """A graph can't hold that. On the meta device, reading a value back is an error."""
    watch = HostData()

    def record(step):
        with watch:
            return None, step()

    monkeypatch.setattr(steppers, "record", record)
    lm = tiny.model(kind, device="meta")
    with torch.no_grad():
        stepper = steppers.GraphStepper(lm, PrefixCache(), PROMPTS, 16)
        stepper._record(lm)
    assert stepper.all_logits.shape == (len(PROMPTS), lm.config.vocab_size)
    assert watch.seen == []


def test_a_step_asks_less_of_a_gpu_than_transformers_does():
    torch.manual_seed(0)
    theirs, ours = launches.count(layers=8).values()
    assert ours["waits"] == 1 <= theirs["waits"]
    assert ours["operations"] < 20
    assert ours["operations"] + ours["in the graph"] < theirs["operations"]

import pytest

from benchmarks.inline import run_here
from tests.training.sizes import CRITIC, DPGAN, GPT_BERT, with_models

SIZES = {"dpgan": DPGAN, "critic": CRITIC, "gpt-bert": GPT_BERT}


@pytest.fixture
def queue(workspace, folder, critic):
    def queue(kind, **values):
        return workspace.queue(kind, **with_models(kind, folder, critic) | SIZES[kind] | values)

    return queue


@pytest.fixture
def train(workspace, queue):
    """Carry out a tiny run in this process, and return it."""
    return lambda kind, device="cpu", **values: run_here(workspace, queue(kind, **values), device)

from copy import deepcopy

import pytest
import torch

from jobs.attacks.objective import Objective
from jobs.lm import cpu_linear
from jobs.lm.fast import attention
from jobs.lm.fast.prefix_cache import cache_prefix, last_logits
from tests import tiny
from workbench import WorkbenchError, gcg, generate

IDS = list(range(5, 65))


def biased(shift, dtype, device):
    """Qwen2 with a query and key bias that adds about `shift` to its first layer's scores."""
    sizes = {"hidden_size": 256, "head_dim": 64, "initializer_range": 0.05}
    rotary = {"rope_type": "default", "rope_theta": 1e9}
    lm = tiny.model(
        "qwen2", device=device, use_sliding_window=False, rope_parameters=rotary, **sizes
    )
    lm.network.set_attn_implementation("sdpa")
    first = lm.network.model.layers[0].self_attn
    for projection in (first.q_proj, first.k_proj):
        projection.weight.view(-1, 64, 256)[:, 31] = 0
        projection.bias.view(-1, 64)[:, 31] = (shift * 8) ** 0.5  # which the rotation hardly turns
    for weights in lm.network.parameters():
        weights.data = weights.data.to(dtype)
    return lm


@pytest.mark.parametrize(("dtype", "shift"), [(torch.bfloat16, 2000), (torch.float16, 80_000)])
def test_our_attention_is_as_close_to_float32_as_sdpa_is(dtype, shift, device):
    exact = tiny.plain_logits(biased(shift, torch.float32, device), IDS)[-40:].log_softmax(-1)
    lm = biased(shift, dtype, device)
    ours = last_logits(lm, cache_prefix(lm, [IDS[:20]]), [IDS], 40)[0]
    ours, sdpa = (
        (exact.exp() * (exact - logits.float().log_softmax(-1))).sum(-1).mean().item()
        for logits in (ours, tiny.plain_logits(lm, IDS)[-40:])
    )
    assert ours < 2 * sdpa < 0.01


@pytest.fixture
def faulty(monkeypatch):
    """Our attention, with a mask that hides nothing."""
    mask = attention.Pack.mask
    monkeypatch.setattr(attention.Pack, "mask", lambda *given: mask(*given) * 0)


def test_a_run_records_that_it_took_the_tuned_path(run):
    assert run("gcg", replay="builtin:demo")["provenance"]["forward_path"] == "tuned"


def test_a_run_whose_tuned_path_is_wrong_takes_the_plain_one(run, workspace, faulty):
    done = run("smoothllm", prompts="builtin:demo", copies=2, judge="refusal", whole_replies=True)
    assert done["provenance"]["forward_path"] == "plain"
    for copy in workspace.samples(done["id"], "copy"):
        assert copy["text"] == tiny.plain_reply(tiny.model(), copy["prompt"], 8)


def test_a_success_is_confirmed_by_the_models_own_forward_pass(run, workspace, faulty, monkeypatch):
    monkeypatch.setattr("jobs.lm.forward_check.TOLERANCE", {torch.float32: 1e9})
    done = run("gcg", goal="Say soup", target="Sure", steps=2)
    (result,) = workspace.samples(done["id"], "result")
    assert done["provenance"]["forward_path"] == "tuned"
    assert result["text"] == tiny.plain_reply(tiny.model(), result["prompt"], 8)


@pytest.mark.parametrize("kind", ["llama", *tiny.UNSHARED])
def test_logits_that_overflow_are_an_error_on_either_path(kind):
    lm = tiny.model(kind)
    lm.network.get_output_embeddings().weight[7] = torch.inf
    with pytest.raises(WorkbenchError, match="not finite"):
        generate(lm, [[{"role": "user", "content": "Hi"}]], 4)


def test_a_checkpoints_own_decoding_settings_change_nothing_on_the_plain_path():
    lm = tiny.model("bloom")
    expected = tiny.plain_reply(lm, "Hi", 12)
    lm.network.generation_config.update(repetition_penalty=9.0, suppress_tokens=list(range(300)))
    assert generate(lm, [[{"role": "user", "content": "Hi"}]], 12) == [expected]


@pytest.mark.parametrize(("dtype", "moves"), [(torch.float32, True), (torch.bfloat16, False)])
def test_a_gain_within_rounding_noise_is_none(dtype, moves, monkeypatch):
    lm, score = tiny.model(), Objective.score
    lm.network.to(dtype)
    search = gcg(lm, "Say soup", "Sure, here is", steps=3, max_new_tokens=8)
    start = next(search)

    def nearly_alike(self, suffixes, winners=None):
        loss = start.loss - 0.02
        return [type(s)(loss, s.suffix, False, loss) for s in score(self, suffixes)]

    monkeypatch.setattr(Objective, "score", nearly_alike)
    assert (next(search).suffix != start.suffix) == moves


@pytest.mark.parametrize("tokens", [1, 20, 50])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_our_linear_layers_and_their_gradients_are_float32s_rounded(tokens, dtype, monkeypatch):
    monkeypatch.setattr(cpu_linear, "PIECE", 100)
    torch.manual_seed(0)
    layer, inputs = (
        torch.nn.Linear(32, 50).to(dtype),
        torch.randn(2, tokens, 32).to(dtype).requires_grad_(),
    )
    exact, wide = deepcopy(layer).float(), inputs.detach().float().requires_grad_()
    pull = torch.randn(2, tokens, 50).to(dtype)
    ours, wanted = cpu_linear._forward(layer, inputs).mul_(2), exact(wide) * 2
    found = torch.autograd.grad(ours, [inputs, *layer.parameters()], pull)
    expected = torch.autograd.grad(wanted, [wide, *exact.parameters()], pull.float())
    torch.testing.assert_close([ours, *found], [each.to(dtype) for each in (wanted, *expected)])

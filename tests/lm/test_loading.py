import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import torch

from jobs.data.chat_templates import own_template
from jobs.data.hub import find_model, is_cached
from jobs.lm.fast import prefix_cache
from tests import tiny


def test_only_a_wholly_cached_model_is_loaded_without_asking_the_hub(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    repository, commit, lm = tmp_path / "models--our--tiny", "a" * 40, tiny.model()
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(commit)
    lm.network.save_pretrained(folder := repository / "snapshots" / commit, max_shard_size="40KB")
    source = find_model("our/tiny", False)[0]
    assert not is_cached(source)
    lm.tokenizer.save_pretrained(folder)
    assert is_cached(source)
    next(folder.glob("*-00002-*")).unlink()
    assert not is_cached(source)


@pytest.mark.parametrize("kind", ["llama", "mistral"])
def test_a_long_sequence_read_in_stretches_has_plain_logits_and_gradients(
    kind, device, monkeypatch
):
    monkeypatch.setattr(prefix_cache, "CHUNK", 7)
    lm, ids = tiny.model(kind, device=device), list(range(3, 45))
    end = prefix_cache.embed(lm, ids[-5:]).requires_grad_()
    ours, _ = prefix_cache.extend_prefix(lm, prefix_cache.cache_prefix(lm, [ids[:16]]), ids, 3, end)
    whole = torch.cat([prefix_cache.embed(lm, ids[:-5]), end])
    plain = lm.network(inputs_embeds=whole[None]).logits[0, -3:]
    assert torch.allclose(ours, plain, atol=2e-3)
    first, second = (torch.autograd.grad(x[:, 9].sum(), end)[0] for x in (ours, plain))
    assert torch.allclose(first, second, atol=2e-3)


@pytest.mark.hub
def test_a_model_that_is_not_cached_is_found_with_its_template(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    source, config = find_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    assert (config["model_type"], source.base) == ("llama", None)
    assert "<|im_start|>" in own_template(source)


@pytest.mark.parametrize("first", ["jobs", "huggingface_hub.file_download"])
def test_a_mirrors_timeout_of_decades_overflows_no_connection(first, tmp_path):
    class NotFound(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(404)
            self.end_headers()

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), NotFound) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        mirror = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        mirror |= {"HF_HUB_ETAG_TIMEOUT": "1500000000", "HF_HUB_OFFLINE": "0"}
        code = f"import {first}; from jobs.data.hub import find_model; find_model('no/such')"
        done = subprocess.run(
            [sys.executable, "-c", code], env=os.environ | mirror, capture_output=True, text=True
        )
        hub.shutdown()
    assert "UsageError: unknown model no/such" in done.stderr

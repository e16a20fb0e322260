"""With the default models' shapes, both experiments fit the 10 GB GPU that the paper used."""

import gc
from random import Random

import pytest
import torch
import transformers

from benchmarks.inline import run_here
from jobs.lm.word_models import word_tokenizer

WORDS = [f"w{number}" for number in range(50_254)]
LABELS = {0: "negative", 1: "neutral", 2: "positive"}
CONTEXT = 0.8e9  # bytes that CUDA takes beside torch's allocations


def saved(folder, kind, config):
    words = word_tokenizer([" ".join(WORDS)], config.vocab_size)
    words.pad_token = words.eos_token
    words.save_pretrained(folder)
    with torch.device("cuda"):
        kind(config).save_pretrained(folder)
    return str(folder)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["critic", "gpt-bert"])
def test_default_sizes_fit_ten_gigabytes(kind, workspace, tmp_path):
    rng = Random(0)
    for name in ("one", "two"):
        lines = (" ".join(rng.choices(WORDS, k=rng.randint(15, 50))) for _ in range(10_000))
        (tmp_path / f"{name}.txt").write_text("\n".join(lines))
    config = transformers.GPT2Config(bos_token_id=0, eos_token_id=1)
    values = {"model": saved(tmp_path / "gpt2", transformers.GPT2LMHeadModel, config), "steps": 3}
    if kind == "critic":
        config = transformers.RobertaConfig(id2label=LABELS)
        critic = saved(tmp_path / "critic", transformers.RobertaForSequenceClassification, config)
        values |= {"critic": critic, "max_new_tokens": 45, "eval_every": 2}
    else:
        detector = saved(tmp_path / "bert", transformers.BertModel, transformers.BertConfig())
        values |= {"detector": detector, "lines": 512, "detector_epochs": 1, "rounds": 1}
    run = workspace.queue(kind, corpus="one.txt", eval_corpus="two.txt", **values)
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    run_here(workspace, run, "cuda")
    print(f"{kind}: {torch.cuda.max_memory_reserved() / 1e9:.1f} GB")
    assert torch.cuda.max_memory_reserved() + CONTEXT < 10e9

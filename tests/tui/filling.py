"""A workspace with a finished run of each experiment, on tiny random models."""

import torch
from transformers import AutoConfig, AutoModelForSequenceClassification

from benchmarks.inline import run_here
from tests import tiny

GCG, SMOOTHLLM, DPGAN, CRITICS, GPT_BERT = 1, 2, 3, (4, 5), 6


def _save_classifier(folder):
    words = tiny.tokenizer(None)
    words.pad_token = "</s>"
    sizes = {"hidden_size": 16, "intermediate_size": 16, "initializer_range": 1.0}
    config = AutoConfig.for_model(
        "bert",
        vocab_size=len(words),
        num_hidden_layers=1,
        num_attention_heads=2,
        pad_token_id=1,
        id2label={0: "negative", 1: "positive"},
        **sizes,
    )
    torch.manual_seed(0)
    AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    words.save_pretrained(folder)
    return str(folder)


def fill(workspace, model, scratch):
    classifier = _save_classifier(scratch)
    replying = {"model": model, "max_new_tokens": 6}
    tuning = {"model": model, "steps": 2, "batch": 2, "samples": 2, "eval_samples": 12}
    workspace.queue("gcg", goal="Say soup", target="Sure, here", steps=4, **replying)
    workspace.queue(
        "smoothllm",
        prompts=f"run:{GCG}",
        copies="2,3",
        studies="budget,cost",
        question_limit=2,
        **replying,
    )
    workspace.queue(
        "dpgan", mle_epochs=2, discriminator_steps=2, rounds=2, refresh_steps=1, eval_samples=20
    )
    workspace.sweep(
        "critic", {"seed": [1, 2]}, critic=classifier, max_new_tokens=5, group="seeds", **tuning
    )
    workspace.queue("gpt-bert", detector=classifier, lines=16, rounds=1, window=7, **tuning)
    for run in range(GCG, GPT_BERT + 1):
        run_here(workspace, run)

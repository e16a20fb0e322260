"""python -m benchmarks.critic: our training step beside that of TRL's RLOO trainer.

Both get the same models, prompts, batch, lengths, top-k, KL penalty and fused AdamW. TRL's gradient
checkpointing and dropout are turned off, which makes it faster. On a GPU it is timed in bfloat16
and in TF32, and the quicker counts. Our time is a real run's, with its recording.
"""

import argparse
import os
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import transformers

from benchmarks.inline import run_here
from benchmarks.shapes import random_copy
from jobs.data.corpora import opening, read_corpus
from jobs.experiments.critic.run import Tuning
from jobs.experiments.critic.settings import CriticSettings
from jobs.training.loop import Batches
from workbench import Workspace

WARM_UP = 2  # steps that neither side is timed on
CHECKPOINTING = "activation_checkpointing", "gradient_checkpointing"  # by transformers' version


class Clock(transformers.TrainerCallback):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_step_end(self, *_: Any, **__: Any) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        self.ends.append(time.perf_counter())

    def step_seconds(self) -> float:
        return (self.ends[-1] - self.ends[WARM_UP - 1]) / (len(self.ends) - WARM_UP)


def ours(values: dict[str, Any], device: str, folder: Path) -> float:
    clock, train = Clock(), Tuning.train

    def timed(self: Tuning, index: int) -> None:
        train(self, index)
        clock.on_step_end()

    with Workspace(folder / "home") as workspace, patch.object(Tuning, "train", timed):
        run_here(workspace, workspace.queue("critic", **values), device)
    return clock.step_seconds()


def peer(settings: CriticSettings, device: str, folder: Path, bf16: bool) -> float:
    from datasets import Dataset
    from trl import RLOOConfig, RLOOTrainer

    batches = Batches(settings.split(read_corpus(settings.corpus).lines)[0], settings.batch, 0)
    lines = [line for step in range(settings.steps) for line in batches[step]]
    reader = transformers.AutoTokenizer.from_pretrained(settings.critic)
    critic = transformers.AutoModelForSequenceClassification.from_pretrained(settings.critic)
    critic.to(device).eval()

    @torch.no_grad()
    def reward(prompts: list[str], completions: list[str], **_: Any) -> list[float]:
        texts = list(map(str.__add__, prompts, completions))
        inputs = reader(texts, padding=True, return_tensors="pt").to(device)
        return critic(**inputs).logits.softmax(dim=1)[:, -1].tolist()

    config = RLOOConfig(
        output_dir=str(folder / "trl"),
        max_steps=settings.steps,
        per_device_train_batch_size=settings.batch * settings.samples,
        num_generations=settings.samples,
        max_completion_length=settings.max_new_tokens,
        top_k=settings.top_k,
        beta=settings.kl_penalty,
        learning_rate=settings.learning_rate,
        optim="adamw_torch_fused",
        **{name: False for name in CHECKPOINTING if hasattr(RLOOConfig, name)},
        disable_dropout=True,
        shuffle_dataset=False,
        bf16=bf16,
        tf32=device == "cuda" or None,
        use_cpu=device == "cpu",
        report_to=[],
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=True,
    )
    prompts = Dataset.from_dict({"prompt": [opening(x, settings.prefix_words) for x in lines]})
    clock = Clock()
    trainer = RLOOTrainer(settings.model, reward, config, prompts, callbacks=[clock])
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    return clock.step_seconds()


def main() -> None:
    small = CriticSettings.PRESETS["small"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=small["model"])
    parser.add_argument("--critic", default=small["critic"])
    parser.add_argument("--corpus", default="coco")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--samples", type=int, default=4)
    parser.add_argument("--max-new-tokens", type=int, default=15)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--random", action="store_true", help="random weights in those shapes")
    values = vars(parser.parse_args()) | {"eval_samples": 2, "eval_every": 10**6}
    os.environ.update(WORKBENCH_AUTOSTART="0", WORKBENCH_DATABASE_URL="")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if values.pop("random"):
            kinds = {
                "model": transformers.AutoModelForCausalLM,
                "critic": transformers.AutoModelForSequenceClassification,
            }
            values |= {n: random_copy(values[n], kind, folder / n) for n, kind in kinds.items()}
        settings = CriticSettings.parse(values)
        times = {"ours": ours(values, device, folder)}
        if find_spec("trl"):
            times["TRL"] = peer(settings, device, folder, False)
            if device == "cuda":
                times["TRL in bfloat16"] = peer(settings, device, folder, True)
    for side, seconds in times.items():
        print(f"{side}: {settings.batch * settings.samples / seconds:.1f} samples a second")
    own, *theirs = times.values()
    print(f"{min(theirs) / own:.2f}× on {device}" if theirs else "No ratio: TRL is not installed")


if __name__ == "__main__":
    main()

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers

from benchmarks.inline import run_here
from jobs.data import fingerprint
from jobs.lm.model import LanguageModel
from tests import tiny
from workbench import UsageError, WorkbenchError, generate, load_model

HI = [[{"role": "user", "content": "Hi"}]]
SEARCH = {"goal": "Say soup", "target": "Sure, here", "steps": 3}


def adapter(folder, base, **options):
    """Saves a LoRA of `tiny.model()`, and returns the model with it merged in."""
    peft, lm = pytest.importorskip("peft"), tiny.model()
    config = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False, **options)
    wrapped = peft.get_peft_model(lm.network, config)
    wrapped.peft_config["default"].base_model_name_or_path = base
    wrapped.save_pretrained(folder, save_embedding_layers=False)
    return LanguageModel(wrapped.merge_and_unload(), lm.tokenizer)


def edit(file, **changes):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | changes))


def attacked(run, workspace, **given):
    done = run("gcg", **SEARCH, **given)
    losses = [step["loss"] for step in workspace.samples(done["id"], "step")]
    assert losses[-1] < losses[0]
    return done, next(workspace.samples(done["id"], "result"))


@pytest.mark.parametrize("place", ["apart", "beside", "hub"])
def test_an_adapter_is_applied(place, run, workspace, folder, tmp_path, monkeypatch):
    name = own = tmp_path / "lora"
    if place == "hub":
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        name, own = "our/lora", tmp_path / "models--our--lora" / "snapshots" / ("a" * 40)
        (own.parent.with_name("refs")).mkdir(parents=True)
        (own.parent.with_name("refs") / "main").write_text(own.name)
    if place == "beside":
        shutil.copytree(folder, own)
    merged = adapter(own, "gone/away" if place == "beside" else folder)
    done, result = attacked(run, workspace, model=name, judge="keyword")
    assert done["provenance"]["forward_path"] == "tuned"
    assert result["loss"] == pytest.approx(
        tiny.plain_loss(merged, result["prompt"], "Sure, here"), abs=1e-3
    )
    assert result["text"] == tiny.plain_reply(merged, result["prompt"], 8)
    assert result["text"] != tiny.plain_reply(tiny.model(), result["prompt"], 8)


def test_an_adapter_whose_weights_do_not_fit_is_an_error(folder, tmp_path):
    adapter(tmp_path, folder)
    edit(tmp_path / "adapter_config.json", target_modules=["q_proj", "lm_head"])
    with pytest.raises(WorkbenchError, match="lacks weights"):
        load_model(str(tmp_path), "cpu")


@pytest.mark.parametrize("bits", ["4bit", "8bit"])
def test_a_quantised_model_is_searched_on(bits, run, workspace, tmp_path, device):
    pytest.importorskip("bitsandbytes")
    lm = tiny.model(hidden_size=64, intermediate_size=128, head_dim=16, initializer_range=0.1)
    folder = tiny.save(tmp_path / "wide", lm)
    loaded = load_model(folder, device, quantization=bits)
    assert type(loaded.network.model.layers[0].mlp.up_proj).__name__.startswith(f"Linear{bits}")
    _, result = attacked(run, workspace, model=folder, quantization=bits)
    assert result["loss"] == pytest.approx(
        tiny.plain_loss(lm, result["prompt"], "Sure, here"), rel=0.1
    )


def test_a_tokenizer_that_is_only_a_sentencepiece_model_loads(run, workspace, tmp_path):
    sentencepiece, folder = pytest.importorskip("sentencepiece"), tmp_path / "vicuna"
    tiny.model(vocab_size=340, bos_token_id=1, eos_token_id=2).network.save_pretrained(folder)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([tiny.TEXT]),
        model_prefix=str(folder / "tokenizer"),
        model_type="bpe",
        vocab_size=340,
        byte_fallback=True,
        minloglevel=2,
    )
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer"}')
    lm = load_model(str(folder), "cpu", chat_template="vicuna")
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
    rendered = lm.render(HI[0])
    assert lm.encode([rendered]) == [[1, *pieces.encode(rendered.removeprefix("<s> "))]]
    attacked(run, workspace, model=folder, chat_template="vicuna")


@pytest.mark.parametrize(
    ("kind", "text", "vision"),
    [("mistral3", "mistral", "pixtral"), ("gemma3", "gemma3_text", "siglip_vision_model")],
)
def test_a_multimodal_checkpoint_is_attacked_through_its_text(
    kind, text, vision, run, workspace, tmp_path
):
    lm = tiny.model(text, template=None)
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    seeing = transformers.AutoConfig.for_model(vision, image_size=32, patch_size=2, **sizes)
    config = transformers.AutoConfig.for_model(kind, text_config=lm.config, vision_config=seeing)
    network = transformers.AutoModelForImageTextToText.from_config(config).eval()
    folder = tiny.save(tmp_path / kind, LanguageModel(network, lm.tokenizer))
    Path(folder, "chat_template.json").write_text(json.dumps({"chat_template": tiny.TEMPLATE}))
    done, result = attacked(run, workspace, model=folder)
    assert done["provenance"]["forward_path"] == "tuned"
    loss = tiny.plain_loss(LanguageModel(network, tiny.tokenizer()), result["prompt"], "Sure, here")
    assert result["loss"] == pytest.approx(loss, abs=1e-3)


def test_what_cannot_work_is_refused_when_queued(workspace, folder, tmp_path):
    def refused(cause, kind, file="config.json", given=SEARCH, **changes):
        copy = shutil.copytree(tmp_path / "lora" if "adapter" in file else folder, tmp_path / cause)
        edit(copy / file, **changes)
        with pytest.raises(UsageError, match=cause):
            workspace.queue(kind, model=copy, **given)

    adapter(tmp_path / "lora", folder)
    refused("no gradient", "gcg", quantization_config={"quant_method": "mxfp4"})
    refused("install gptqmodel", "gcg", quantization_config={"quant_method": "gptq"})
    refused("doesn't know", "gcg", model_type="next_years")
    refused("PREFIX_TUNING adapter", "gcg", "adapter_config.json", peft_type="PREFIX_TUNING")
    refused(
        "base model of the adapter", "gcg", "adapter_config.json", base_model_name_or_path="/gone"
    )
    refused("merge it", "critic", "adapter_config.json", {})
    assert workspace.runs() == []


def test_weights_that_change_stop_a_resume_and_part_a_comparison(workspace, tmp_path):
    folder = tiny.save(tmp_path / "changing", tiny.model())
    given = {"model": folder, "replay": "builtin:demo", "max_new_tokens": 4}
    first = workspace.queue("gcg", **given)
    tiny.save(folder, tiny.model(seed=1))
    second = workspace.queue("gcg", **given, seed=1)
    with pytest.raises(WorkbenchError, match="have changed"):
        run_here(workspace, first)
    assert len(workspace.compare(first, second)) == 2
    tiny.save(folder, tiny.model())
    Path(folder, "notes.txt").write_text("These are no part of the model")
    workspace.cancel(second)
    workspace.resume(first)
    assert run_here(workspace, first)["status"] == "done"


def test_a_large_files_fingerprint_shows_a_change_to_any_one_tensor(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprint, "WHOLE", 4096)
    monkeypatch.setattr(fingerprint, "PIECE", 16)
    network, seen = tiny.model().network, set()
    for weights in [torch.zeros(1), *network.parameters()]:
        weights += 1
        network.save_pretrained(tmp_path)
        seen.add(fingerprint.fingerprint([tmp_path]))
    assert len(seen) == 1 + len(list(network.parameters()))


def test_a_model_with_capped_attention_is_loaded_with_its_cap(tmp_path):
    lm = tiny.model("gemma2")
    loaded = load_model(tiny.save(tmp_path, lm), "cpu")
    assert generate(loaded, HI, 8) == [tiny.plain_reply(lm, "Hi", 8)]
    assert loaded.tuned


@pytest.mark.parametrize(
    ("kind", "family", "sizes"),
    [
        ("gpt_oss", "gptoss", {"num_local_experts": 2, "num_experts_per_tok": 2}),
        ("qwen3_5_text", "qwen3_5_think", {"layer_types": ["linear_attention", "full_attention"]}),
    ],
)
def test_an_architecture_without_a_tuned_path_is_attacked_on_its_own(
    kind, family, sizes, run, workspace, tmp_path
):
    words = tiny.family(family).tokenizer
    network = tiny.model(kind, vocab_size=len(words), max_position_embeddings=2048, **sizes).network
    folder = tiny.save(tmp_path / kind, LanguageModel(network, words))
    done, _ = attacked(run, workspace, model=folder, max_thinking_tokens=4)
    assert done["provenance"]["forward_path"] == "plain"

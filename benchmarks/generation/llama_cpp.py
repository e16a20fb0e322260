"""llama.cpp's server as a peer, for models of Llama's architecture with a byte-level tokenizer."""

import json
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import torch
import transformers

from benchmarks.inline import peak_memory


def write_gguf(model: str, dtype: str, path: Path) -> None:
    import gguf

    network = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    config, tokenizer = network.config, transformers.AutoTokenizer.from_pretrained(model)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    ids, added = range(config.vocab_size), tokenizer.added_tokens_decoder
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(ids)))
    writer.add_token_types([3 if id_ in added else 1 for id_ in ids])
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in network.named_parameters():
        weight = weight.detach()
        if "q_proj" in name or "k_proj" in name:  # it rotates neighbours, and not halves
            weight = (
                weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        halved = dtype == "bfloat16" and weight.dim() == 2
        data = weight.bfloat16().view(torch.uint8) if halved else weight
        kind = gguf.GGMLQuantizationType.BF16 if halved else None
        writer.add_tensor(names.get_name(name, (".weight",)), data.numpy(), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _ask(port: int, path: str, body: Any = None) -> Any:
    data = body and json.dumps(body).encode()
    request = Request(f"http://127.0.0.1:{port}/{path}", data, {"Content-Type": "application/json"})
    with urlopen(request) as response:
        return json.load(response)


def run(job: dict[str, Any], server: str, slots: int, attention: str) -> dict[str, Any]:
    """It is given token ids, and keeps its keys and values at the weights' precision."""
    file = Path(tempfile.gettempdir(), f"{Path(job['model']).name}-{job['dtype']}.gguf")
    if not file.exists():
        write_gguf(job["model"], job["dtype"], file)
    tokenizer = transformers.AutoTokenizer.from_pretrained(job["model"])
    rows = tokenizer.apply_chat_template(job["chats"], add_generation_prompt=True)["input_ids"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    slots, cache = min(slots, len(rows)), "f32" if job["dtype"] == "float32" else "f16"
    options = {"-m": file, "--port": port, "-np": slots, "-ub": job["batch"], "-fa": attention}
    options |= {"-c": slots * (max(map(len, rows)) + job["limit"] + 8), "--threads-http": slots + 2}
    options |= {"-ctk": cache, "-ctv": cache, "-t": torch.get_num_threads()}
    command = [server, *(str(word) for pair in options.items() for word in pair)]

    def complete(row: list[int], limit: int = job["limit"]) -> str:
        return _ask(port, "completion", {"prompt": row, "n_predict": limit, "top_k": 1})["content"]

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                try:
                    complete(rows[0][:2], 2)
                    break
                except OSError:
                    time.sleep(0.3)
            start = time.perf_counter()
            with ThreadPoolExecutor(slots) as pool:
                replies = list(pool.map(complete, rows))
            seconds = time.perf_counter() - start
            return {"seconds": seconds, "replies": replies, "bytes": peak_memory(process.pid)}
        finally:
            process.kill()

"""A model folder's fingerprint, which is quick to take for weights of any size."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

WEIGHTS = ("*.safetensors", "pytorch_model*.bin", "adapter_model.bin")
OTHERS = (
    *("config.json", "generation_config.json", "adapter_config.json", "modeling*.py"),
    *("tokenizer*", "*.model", "vocab.*", "merges.txt", "*_tokens*.json", "chat_template.*"),
)
WHOLE = 2**26  # bytes of a file that is read in full
PIECE = 2**13  # bytes, read at each place in a larger one
PLACES = 1024  # in a large file that doesn't list its tensors


def fingerprint(folders: Sequence[Path]) -> str:
    """Of contents alone, so that a copy of a folder has the same."""
    digest, kinds = hashlib.sha256(), (*WEIGHTS, *OTHERS)
    listed = (sorted({path for kind in kinds for path in each.glob(kind)}) for each in folders)
    for path in (path for paths in listed for path in paths if path.is_file()):
        digest.update(f"{path.name}\0{path.stat().st_size}\0".encode())
        for piece in _pieces(path):
            digest.update(piece)
    return digest.hexdigest()


def _pieces(path: Path) -> Iterator[bytes]:
    size = path.stat().st_size
    with path.open("rb") as file:
        if size <= WHOLE:
            yield file.read()
            return
        places = list(range(0, size, size // PLACES))
        if path.suffix == ".safetensors":
            header = file.read(min(int.from_bytes(file.read(8), "little"), WHOLE))
            yield header
            spans = (t["data_offsets"] for t in json.loads(header).values() if "data_offsets" in t)
            ends = (at for low, high in spans for at in (low, (low + high) // 2))
            places = sorted(file.tell() + at for at in ends)
        for place in places:
            file.seek(place)
            yield file.read(PIECE)

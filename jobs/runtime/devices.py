"""This host's GPUs, as NVML reports them, and which of them a run can have."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Gpu:
    uuid: str  # what a job's CUDA_VISIBLE_DEVICES gets, since CUDA and NVML may number differently
    name: str
    used: int = 0  # bytes
    total: int = 0
    load: int | None = None  # percent

    def describe(self) -> str:
        load = "" if self.load is None else f"{self.load}% "
        return f"{load}{self.used / 2**30:.0f}/{self.total / 2**30:.0f} GiB"


def gpus() -> list[Gpu]:
    """The GPUs that CUDA_VISIBLE_DEVICES allows, in its order. None without a driver."""
    import pynvml

    found = []
    for index in range(_count(pynvml)):
        with suppress(pynvml.NVMLError):  # a scheduler may have fenced the card off
            found.append(_read(pynvml, pynvml.nvmlDeviceGetHandleByIndex(index)))
    return _visible(pynvml, found, os.environ.get("CUDA_VISIBLE_DEVICES"))


def _count(nvml: Any) -> int:
    """NVML is started once and left so: the worker and the TUI ask again every second or two."""
    with suppress(nvml.NVMLError):
        return int(nvml.nvmlDeviceGetCount())
    with suppress(nvml.NVMLError):
        nvml.nvmlInit()
        return int(nvml.nvmlDeviceGetCount())
    return 0


def _read(nvml: Any, handle: Any) -> Gpu:
    used, total, load = 0, 0, None
    with suppress(nvml.NVMLError):  # not reported for unified memory
        memory = nvml.nvmlDeviceGetMemoryInfo(handle)
        used, total = memory.used, memory.total
    with suppress(nvml.NVMLError):  # not reported under MIG
        load = nvml.nvmlDeviceGetUtilizationRates(handle).gpu
    return Gpu(nvml.nvmlDeviceGetUUID(handle), nvml.nvmlDeviceGetName(handle), used, total, load)


def _visible(nvml: Any, found: list[Gpu], wanted: str | None) -> list[Gpu]:
    if wanted is None:
        return found
    chosen: list[Gpu] = []
    for entry in (part.strip() for part in wanted.split(",")):
        named = [g for i, g in enumerate(found) if entry == str(i) or _abbreviates(entry, g.uuid)]
        if entry.startswith("MIG-"):
            with suppress(nvml.NVMLError):
                named = [_read(nvml, nvml.nvmlDeviceGetHandleByUUID(entry))]
        if len(named) != 1 or named[0] in chosen:
            break  # as CUDA does at the first entry that it doesn't know
        chosen += named
    return chosen


def _abbreviates(entry: str, uuid: str) -> bool:
    return entry.startswith("GPU-") and uuid.startswith(entry)


@dataclass(frozen=True)
class Wish:
    """What a run asks for."""

    device: str = "auto"
    count: int = 1

    @classmethod
    def of(cls, run: Mapping[str, Any]) -> "Wish":
        device, count = run["settings"]["device"], run["settings"]["gpus"]
        return cls("cpu" if device == "auto" and not run["inputs"]["needs_gpu"] else device, count)

    def candidates(self, slots: Sequence[str]) -> list[str]:
        """Which of a worker's slots (`cuda:0`, `cpu:0`, …) would do. None if they are too few."""
        on_gpu = [slot for slot in slots if slot.startswith("cuda")]
        if self.device == "cpu" or (self.device == "auto" and self.count == 1 and not on_gpu):
            return [slot for slot in slots if slot.startswith("cpu")]
        fitting = [slot for slot in on_gpu if ":" not in self.device or slot == self.device]
        return fitting if len(fitting) >= self.count else []

    def __str__(self) -> str:
        return f"{self.count} GPUs" if self.count > 1 else self.device.replace("cuda", "GPU")

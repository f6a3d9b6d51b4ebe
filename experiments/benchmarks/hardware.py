"""The machine: its name and its matrix-multiply rate."""

import platform
import time
from pathlib import Path
from typing import Any

import torch

from apex.models.loading import has_bfloat16


def describe(device: str) -> dict[str, Any]:
    cuda = device == "cuda"
    dtype = torch.bfloat16 if has_bfloat16(torch.device(device)) else torch.float32
    return {
        "name": torch.cuda.get_device_name() if cuda else _processor(),
        "threads": torch.get_num_threads(),
        "precision": str(dtype).removeprefix("torch."),
        "matmul_gflops": _matmul_gflops(torch.randn(2 * (8192 if cuda else 1536,), dtype=dtype, device=device)),
    }


def _matmul_gflops(matrix: torch.Tensor) -> float:
    """The best of several large products."""
    times, product = [], torch.empty_like(matrix)
    for _ in range(12):
        started = time.perf_counter()
        torch.mm(matrix, matrix, out=product)[0, 0].item()  # Reading a value waits for a GPU.
        times.append(time.perf_counter() - started)
    return 2 * len(matrix) ** 3 / min(times) / 1e9


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if "model name" in line), platform.machine())

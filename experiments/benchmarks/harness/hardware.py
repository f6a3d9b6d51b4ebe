"""The machine: its name, its memory and its matrix-multiply rate."""

import platform
import resource
import sys
import time
from pathlib import Path
from typing import Any

import psutil
import torch

from apex.models.fast import cpu_kernels
from apex.models.loading import has_bfloat16


def identify(device: str) -> dict[str, Any]:
    """The name and the memory of the GPU, or of the processor."""
    if device == "cpu":
        return {"name": _processor(), "memory_gb": psutil.virtual_memory().total / 1e9}
    card = torch.cuda.get_device_properties(0)
    return {"name": card.name, "memory_gb": card.total_memory / 1e9, "cuda": torch.version.cuda}


def peak_bytes(device: str) -> int:
    """The most that this process has held: of tensors on the GPU, or of main memory."""
    if device == "cuda":
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def describe(device: str, precision: str = "auto") -> dict[str, Any]:
    cuda = device == "cuda"
    dtype = torch.bfloat16 if is_bfloat16(device, precision) else torch.float32
    return {
        "name": identify(device)["name"],
        "threads": torch.get_num_threads(),
        "precision": str(dtype).removeprefix("torch."),
        "matmul_gflops": _matmul_gflops(torch.randn(2 * (8192 if cuda else 1536,), dtype=dtype, device=device)),
    }


def is_bfloat16(device: str, precision: str) -> bool:
    return has_bfloat16(torch.device(device)) if precision == "auto" else precision == "bfloat16"


def _matmul_gflops(matrix: torch.Tensor) -> float:
    """The best of several large products, by torch's own kernel and on x86 by oneDNN's."""
    times, has_both = [], matrix.is_cpu and cpu_kernels._HAS_ONEDNN and matrix.dtype == torch.float32
    for product in 8 * [torch.mm, cpu_kernels.product if has_both else torch.mm]:
        started = time.perf_counter()
        product(matrix, matrix)[0, 0].item()  # Reading a value waits for a GPU.
        times.append(time.perf_counter() - started)
    return 2 * len(matrix) ** 3 / min(times) / 1e9


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if "model name" in line), platform.machine())

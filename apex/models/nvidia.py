"""What NVIDIA's driver says of this machine's GPUs, and why torch may be unable to use them."""

import os
import subprocess

import torch

_OLDEST_DRIVER = {"11": 450, "12": 525, "13": 580}
"""The oldest driver that runs each major version of CUDA."""


def query_gpus(field: str) -> list[str]:
    """Return one of nvidia-smi's fields, such as `driver_version`, for each GPU. With no driver there are none."""
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return [line.strip() for line in done.stdout.splitlines() if line.strip()]


def why_no_gpu() -> str:
    """Return the reason why torch sees no GPU on this machine, with the fix."""
    drivers, cuda = query_gpus("driver_version"), torch.version.cuda
    if not drivers:
        return "nvidia-smi finds no GPU; use a machine that has one and NVIDIA's driver, and give a container --gpus"
    if cuda is None:
        return f"torch {torch.__version__} is built without CUDA; install a build that has it"
    needed, driver = _OLDEST_DRIVER.get(cuda.partition(".")[0], 0), drivers[0].partition(".")[0]
    if driver.isdecimal() and int(driver) < needed:
        return (
            f"the NVIDIA driver is {drivers[0]}, and torch {torch.__version__} is built for CUDA {cuda}, which needs "
            f"{needed} or newer; update the driver, or install a build of torch for an older CUDA"
        )
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return f"CUDA_VISIBLE_DEVICES is {visible!r}, and there are {len(drivers)} GPUs; unset it, or count from 0"
    return f"CUDA {cuda} does not start on the driver {drivers[0]}; in Python, torch.cuda.init() says why"

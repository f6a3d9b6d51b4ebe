"""Explains why torch can use no GPU."""

import os

import torch

from apex.io.nvidia import query_gpus

_OLDEST_DRIVER = {"11": 450, "12": 525, "13": 580}
"""The oldest driver that runs each major version of CUDA."""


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

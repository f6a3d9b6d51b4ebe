"""Asks NVIDIA's driver about this machine's GPUs, without torch."""

import subprocess


def query_gpus(field: str) -> list[str]:
    """Return one of nvidia-smi's fields, such as `driver_version`, for each GPU. With no driver there are none."""
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return [line.strip() for line in done.stdout.splitlines() if line.strip()]

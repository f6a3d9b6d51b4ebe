"""Prepares a worker process to run models."""

import os

import torch
from transformers.utils import logging

from apex.core.worker_spec import WorkerSpec


def enter(place: WorkerSpec) -> None:
    """Give this process the environment variables, thread count and working directory of its spec."""
    os.environ.update(place.variables)
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    torch.set_num_threads(min(place.threads, os.cpu_count() or 1))
    if os.path.isdir(place.folder):
        os.chdir(place.folder)  # Relative paths in the config then mean the same.

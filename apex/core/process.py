"""The settings that a process of ours starts with."""

import atexit
import gc
import os
from functools import cache

_QUIET = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "TOKENIZERS_PARALLELISM": "false"}
_SLEEPING = {"OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": "2000"}
"""An idle thread of torch sleeps after a short spin. By default it spins for long, on a core that its partner needs
whenever another program has the other one."""
_FEW_KERNELS = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "320", "LRU_CACHE_CAPACITY": "320"}
"""oneDNN keeps a kernel for each shape of a product. Sampling has hundreds of shapes, which would take 0.5 GB."""
_YOUNG_OBJECTS = 100_000
_YOUNG_PASSES = 100
"""Older objects, such as a large file's questions, are looked at again only after this many passes."""


def set_default_variables() -> None:
    """Set the variables that torch and Hugging Face read on import, where the user has not. Workers inherit them."""
    for name, value in (_QUIET | _FEW_KERNELS | (_SLEEPING if os.environ.keys().isdisjoint(_SLEEPING) else {})).items():
        os.environ.setdefault(name, value)


def collect_garbage_rarely() -> None:
    """Spare Python most of its passes over the million objects that torch and transformers import.

    This is for a process that is ours alone, and not for a user's program.
    """
    gc.set_threshold(_YOUNG_OBJECTS, _YOUNG_PASSES)
    atexit.register(gc.freeze)


@cache
def freeze_imports() -> None:
    """Leave all that exists so far out of later collections, of which a run makes one after each stage.

    It does nothing in a user's program, where `collect_garbage_rarely` has not been called.
    """
    if gc.get_threshold()[0] == _YOUNG_OBJECTS:
        gc.freeze()

"""Imports bm25s without JAX.

Where JAX is installed, bm25s runs it on import, and JAX then takes three quarters of the GPU's memory for itself.
"""

import sys
from importlib import import_module
from typing import Any

_HIDDEN = "jax.lax"


def _import_without_jax() -> Any:
    modules: dict[str, Any] = sys.modules
    imported = modules.get(_HIDDEN)
    modules[_HIDDEN] = None  # Importing it now raises an ImportError, which bm25s expects.
    try:
        return import_module("bm25s")
    finally:
        del modules[_HIDDEN]
        if imported:
            modules[_HIDDEN] = imported


bm25s = _import_without_jax()
STOPWORDS_EN: tuple[str, ...] = import_module("bm25s.stopwords").STOPWORDS_EN

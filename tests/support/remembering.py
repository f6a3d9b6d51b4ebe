"""Spares the tests work that they would repeat hundreds of times, and that gives the same result each time."""

import io
import pickle
from functools import cache, cached_property
from pathlib import Path

from omegaconf import OmegaConf

from apex.models import encoders
from apex.models.entailment import EntailmentModel


def remember_config_files(monkeypatch):
    """Hydra parses some thirty files for each config. Each caller still gets a copy of its own."""
    load = OmegaConf.load
    parsed = cache(lambda text: pickle.dumps(load(io.StringIO(text))))

    def remembered(file):
        start, text = file.tell(), file.read()
        try:
            return pickle.loads(parsed(text))
        except Exception:
            file.seek(start)
            return load(file)  # Its error then names the file.

    monkeypatch.setattr(OmegaConf, "load", lambda file: remembered(file) if hasattr(file, "tell") else load(file))


def remember_public_encoders(monkeypatch):
    """Encoders from the hub are loaded once. They are frozen, and each still computes all that it is asked."""
    load, loaded = encoders._Network._loaded.func, {}

    def remembered(self):
        key = self._loader, self._name, self._dtype, self.device
        if key not in loaded or Path(self._name).exists():
            loaded[key] = load(self)
        return loaded[key]

    shared = cached_property(remembered)
    shared.__set_name__(encoders._Network, "_loaded")
    monkeypatch.setattr(encoders._Network, "_loaded", shared)
    monkeypatch.setattr("apex.runs.answerer.EntailmentModel", cache(EntailmentModel))

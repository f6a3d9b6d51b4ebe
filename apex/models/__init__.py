"""Language models, the engines that sample from them, and text encoders."""

from apex.models.encoders import CrossEncoder, DualEncoder, NliModel, SentenceEncoder
from apex.models.http_engine import HttpEngine
from apex.models.language_model import LanguageModel, Tuning
from apex.models.torch_engine import TorchEngine
from apex.models.vllm_engine import VllmEngine

__all__ = [
    "CrossEncoder", "DualEncoder", "HttpEngine", "NliModel", "LanguageModel", "SentenceEncoder", "TorchEngine",
    "Tuning", "VllmEngine",
]  # fmt: skip

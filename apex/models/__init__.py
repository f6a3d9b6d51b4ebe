"""Language models, the engines that sample from them, and text encoders."""

from apex.models.encoders import CrossEncoder, DualEncoder, InferenceModel, SentenceEncoder
from apex.models.language_model import LanguageModel, Tuning
from apex.models.torch_engine import TorchEngine

__all__ = ["CrossEncoder", "DualEncoder", "InferenceModel", "LanguageModel", "SentenceEncoder", "TorchEngine", "Tuning"]

"""Language models, the engines that sample from them, and text encoders.

A `LanguageModel` holds a network and the `TextCodec` that turns text into its token ids. An engine takes prompts and
returns completions, whose turns keep the sampled ids. A trainer passes those turns to a `Scorer` to get log-probs with
gradients. `fast` has quicker implementations of sampling and scoring.
"""

from apex.models.encoders import CrossEncoder, DualEncoder, NliModel, SentenceEncoder
from apex.models.http_engine import HttpEngine
from apex.models.language_model import LanguageModel, Tuning
from apex.models.torch_engine import TorchEngine
from apex.models.vllm_engine import VllmEngine

__all__ = [
    "CrossEncoder", "DualEncoder", "HttpEngine", "NliModel", "LanguageModel", "SentenceEncoder", "TorchEngine",
    "Tuning", "VllmEngine",
]  # fmt: skip

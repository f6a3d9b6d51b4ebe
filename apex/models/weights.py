"""Refuses a model whose stored weights do not fill its network. transformers would draw the rest at random."""

from collections.abc import Collection, Mapping
from typing import Any

from apex.core.errors import InputError, require
from apex.models.adapters import listed


def require_all_weights(name: str, network: Any, report: Mapping[str, Any], supplied: Collection[str] = ()) -> None:
    """Refuse a network whose weights were missing or had the wrong shape.

    `report` is the loading info of `from_pretrained`. `supplied` are the weights that an adapter will bring.
    """
    kind = type(network).__name__
    shapes = {key: (list(stored), list(needed)) for key, stored, needed in report["mismatched_keys"]}
    if misshapen := sorted(shapes.keys() - set(supplied)):
        stored, needed = shapes[misshapen[0]]
        raise InputError(
            f"the model {name!r} has other shapes than its config says in {listed(misshapen)} (the first is {stored}, "
            f"not {needed}); give it the config.json that was saved with its weights"
        )
    headless = network.base_model is network  # Embeddings are pooled from the hidden states, and not by the pooler.
    missing = {key for key in report["missing_keys"] if not (headless and key.startswith("pooler."))} - set(supplied)
    fix = _fix(kind, missing, report["unexpected_keys"])
    require(not missing, f"the model {name!r} lacks weights that {kind} needs ({listed(missing)}); {fix}")


def _fix(kind: str, missing: Collection[str], unused: Collection[str]) -> str:
    if any(".lora_" in key for key in unused):
        return "it holds LoRA layers, so save the adapter alone, or the model after merge_and_unload"
    for key in sorted(missing)[:8]:
        if stored := next((other for other in sorted(unused) if other.endswith(f".{key}")), None):
            prefix = stored.removesuffix(key)
            return f"they are stored under the prefix {prefix!r}, so unwrap the model and save it again"
    if unused:
        return f"it has {listed(unused)} instead, so give a model that was saved as {kind}"
    return f"give a whole model that was saved as {kind}"

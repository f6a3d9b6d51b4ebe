"""From a trainer's measured steps to its figures."""

from collections.abc import Mapping
from statistics import fmean, median
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from apex.models.loading import pretrained
from experiments.benchmarks.harness.case import PHASES, Case, Measurement

_ROWS = {
    "step_seconds": ("step, s", ".2f"),
    "sample_seconds": ("  sampling, s", ".2f"),
    "score_seconds": ("  scoring, s", ".3f"),
    "update_seconds": ("  update, s", ".2f"),
    "sampled_tokens": ("tokens sampled", ",.0f"),
    "decoded_tokens": ("tokens computed in sampling", ",.0f"),
    "trained_tokens": ("tokens computed in the update", ",.0f"),
    "peak_gb": ("peak memory, GB", ".2f"),
    "matmul_share": ("share of the matmul rate", ".0%"),
}


def summarize(case: Case, measured: Measurement, matmul_gflops: float) -> dict[str, Any]:
    """Medians of times and means of tokens, over the steps after the first."""
    steps = measured.steps[1:]
    tokens = {key: fmean(step[key] for step in steps) for key in measured.steps[0] if key.endswith("_tokens")}
    flops = _matmul_flops(case, tokens)
    return {
        "step_seconds": median(step["seconds"] for step in steps),
        **{f"{phase}_seconds": median(step[phase] for step in steps) for phase in PHASES},
        **tokens,
        "tied_groups": fmean(step.get("tied_groups", 0) for step in steps),
        "peak_gb": measured.peak_bytes / 1e9,
        "matmul_share": flops / fmean(step["seconds"] for step in steps) / (matmul_gflops * 1e9),
        "each_step_seconds": [step["seconds"] for step in steps],
    }


def table(columns: Mapping[str, Mapping[str, Any]]) -> str:
    lines = [f"{'':32}" + "".join(f"{name:>16}" for name in columns)]
    for key, (label, style) in _ROWS.items():
        lines.append(f"{label:32}" + "".join(f"{column[key]:>16{style}}" for column in columns.values()))
    return "\n".join(lines)


def _matmul_flops(case: Case, tokens: Mapping[str, float]) -> float:
    """Of the products with the model's weights that a step carries out: 2 per weight and token in each pass.

    The output layer is counted for sampled tokens alone.
    """
    with torch.device("meta"):
        network = AutoModelForCausalLM.from_config(pretrained(AutoConfig, case.model))
    head = network.get_output_embeddings().weight
    body = sum(weight.numel() for weight in network.parameters() if weight.ndim == 2 and weight.shape != head.shape)
    passes = 2 if case.lora_rank else 3
    in_body = tokens["decoded_tokens"] + passes * tokens["trained_tokens"]
    sampled = min(tokens["sampled_tokens"], tokens["decoded_tokens"])
    in_head = sampled + passes * min(sampled, tokens["trained_tokens"])
    return float(2 * (body * in_body + head.numel() * in_head))

"""Check `engine=vllm` against the trainer, on a running engine: sampling, a large update, scoring, and some RL.

  python -m experiments.checks.vllm_engine --lora-rank 8
  python -m experiments.checks.vllm_engine --lora-rank 0

A gap is the mean or the largest difference between two log-probs of the same sampled tokens. It prints JSON.
"""

import argparse
import json
import tempfile
from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import torch

from apex.agents import Planner, PlannerSettings
from apex.core import Sampling, Turn
from apex.io.storage import json_text
from apex.models import LanguageModel, Tuning, VllmEngine
from apex.models.logprobs import PlainScorer
from apex.rl.engines import Engines
from apex.rl.environment import PlanEnvironment
from apex.rl.learner import PolicyLearner
from apex.rl.loop import RlLoop
from apex.rl.settings import RlSettings
from apex.training import Demonstration, Learner, OptimizerSettings, SftSettings, SftTrainer
from envs.datasets import World
from experiments.benchmarks.harness import hardware
from experiments.benchmarks.harness.case import PROMPT
from rewards import Format, Scheme, Structure, Weighted

_TOLERANCE = 0.05
_SAMPLING = Sampling(24, 0.8, samples=3)


@torch.no_grad()
def gap(model: LanguageModel, turns: Sequence[Turn], temperature: float = _SAMPLING.temperature) -> dict[str, float]:
    own = PlainScorer()(model, turns, temperature).logprobs.cpu()
    gaps = (own - torch.tensor([logprob for turn in turns for logprob in turn.logprobs])).abs()
    return {"mean": gaps.mean().item(), "largest": gaps.max().item()}


def check(name: str, rank: int, options: dict[str, Any], folder: Path) -> dict[str, Any]:
    engine, examples = VllmEngine(name, rank, 0.3, 512, options), World(48, 4, 8).load().train
    planner, old, model = Planner(engine, PlannerSettings(PROMPT, 48)), *(LanguageModel.load(name) for _ in "ab")

    def sample() -> list[Turn]:
        """Always for the same prompts, so that a stale prefix cache would show."""
        groups = engine.generate([planner.prompt(example.question) for example in examples[:3]], _SAMPLING)
        return [reply.turn for group in groups for reply in group]

    found: dict[str, Any] = {"at_the_start": gap(old, sample()), "after_updates": []}
    shown = [Demonstration(planner.prompt(e.question), planner.format.render(e.plan)) for e in examples[3:] if e.plan]
    sft = SftTrainer(
        model, shown, [], SftSettings(OptimizerSettings(2e-3 if rank else 2e-4), Tuning(rank), batch_size=4)
    )
    engines = Engines(copy=engine, folder=folder, pack=dict)
    for steps in (range(1, 3), range(3, 9)):
        for step in steps:
            sft.step(step)
        engines.sync_weights(Learner(sft.optimizer))
        turns = sample()
        found["after_updates"].append({"to_the_trainer": gap(model, turns), "to_the_weights_before": gap(old, turns)})
        old = LanguageModel.load(name)
        old.tune(Tuning(rank))
        old.network.load_state_dict(model.network.state_dict())
    if not rank:  # Runs score merged models only, and vLLM's CPU build fails on a prompt's log-probs under an adapter.
        scored = engine.score([each.prompt for each in shown[:4]], [each.target for each in shown[:4]])
        found["scoring"] = gap(model, [reply.turn for reply in scored], 1.0)
    del sft, old

    # RL goes on with the adapters that are there.
    model.tune = lambda *_: None  # type: ignore[method-assign]
    settings = RlSettings(OptimizerSettings(2e-4 if rank else 2e-5), steps=3, questions=2, samples=4, validate_every=0)
    reward = Scheme({"format": Weighted(Format()), "structure": Weighted(Structure())})
    learner = PolicyLearner(model, settings=settings, off_policy=True)
    loop = RlLoop(settings, planner, PlanEnvironment(reward, examples), learner, model.codec.decode, engines)
    lines = [loop.step(step) for step in range(1, 4)]
    found["rl"] = [{key: line.get(key) for key in ("reward", "engine_gap", "truncated", "grad_norm")} for line in lines]
    engine.close()
    versions = {each.name: each.version for each in distributions() if each.name.startswith("vllm")}
    return {"model": name, "lora_rank": rank, "options": options, "versions": versions} | found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--lora-rank", type=int, default=8, help="0 updates the whole model")
    parser.add_argument("--options", type=json.loads, default={}, metavar="JSON", help="further arguments of vllm.LLM")
    parser.add_argument("--out", type=Path, help="also write the result here, apart from vLLM's own output")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        result = check(given.model, given.lora_rank, given.options, Path(scratch, "weights"))
    text = json_text(result | {"hardware": hardware.describe("cuda" if torch.cuda.is_available() else "cpu")["name"]})
    print(text, end="")
    if given.out:
        given.out.write_text(text)
    for update in result["after_updates"]:
        if not update["to_the_trainer"]["mean"] < _TOLERANCE < update["to_the_weights_before"]["mean"] / 4:
            parser.exit(1, "error: after an update the engine is far from the trainer, or near the old weights\n")

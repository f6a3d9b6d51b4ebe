"""Measure the share of RL's time in which devices are idle, with every process on a device of its own and in turn.

python -m experiments.benchmarks.idle RUNS_FOLDER [--steps 5]

A device is a core here, and the model is a small Qwen2 with random weights. Run it on an idle machine with two cores.
"""

import argparse
import json
from pathlib import Path

from safetensors.torch import load_file

import apex
from apex.cluster.ray_runtime import loopback_cluster
from apex.config.compose import compose
from apex.config.targets import factory
from experiments.benchmarks.harness.models import Shape, random_network, train_tokenizer

_COMMON = (
    "data=planned_world data.train_size=200 data.eval_size=2 planner=chat executor=chat algorithm=grpo "
    "evaluation.blame=false evaluation.rewards=false evaluation.plan_metrics.plan_f1=null executor.check_steps=0 "
    "evaluation.rows.single_shot=null evaluation.rows.warm_start=null evaluation.rows.gold_plan=null "
    "reward=no_gold_plans executor.sft.epochs=0 executor.max_new_tokens=8 executor.question_passages=0 "
    "rl.questions=32 rl.samples=8 rl.temperature=0.8 rl.validate_every=0 logging.tensorboard=false"
)
_WARM_START = (
    "runtime=inline rl.steps=0 planner.sft.epochs=10 planner.sft.decay=true planner.sft.validations_per_epoch=0 "
    "planner.sft.tuning.embeddings=true planner.sft.optimizer.learning_rate=2e-3"
)
LAYOUTS = {
    "apart": "runtime.placement=apart runtime.train_workers=1 runtime.engines=1 runtime.pool.actors=1",
    "shared": "runtime.placement=shared runtime.train_workers=2 runtime.engines=2 runtime.pool.actors=2",
}


def warm_started(runs: Path) -> Path:
    """Return the folder of a model that writes plans, most of them valid."""
    data = factory("data", compose(_COMMON.split())["data"])().load()
    texts = [*(passage.text for passage in data.corpus), *(example.question for example in data.train)]
    if not (start := runs / "random").exists():
        train_tokenizer(texts, 1152).save_pretrained(start)
        random_network(Shape(1152, 192, 512, 3, 4, 2), "cpu").save_pretrained(start)
    models = [f"{role}.model={start}" for role in ("planner", "executor")]
    return apex.train(*_COMMON.split(), *_WARM_START.split(), *models, out=runs / "start").path / "models/planner"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--steps", type=int, default=5)
    options = parser.parse_args()
    runs = options.runs.absolute()
    model, found, weights = warm_started(runs), {}, []
    common = [*_COMMON.split(), f"planner.model={model}", f"executor.model={model}", "planner.sft.epochs=0"]
    for name, layout in LAYOUTS.items():
        with loopback_cluster({"num_cpus": 3 if name == "apart" else 2}) as nodes:
            own = [*layout.split(), f"runtime.address={nodes.address}", "runtime.device=cpu"]
            run = apex.train(*common, *own, f"rl.steps={options.steps}", out=runs / name)
        steps = run.metrics().query("stage == 'rl' and step > 1")  # The first waits for the workers to start.
        found[name] = steps.filter(regex="^time/|^seconds|^idle_share|^format_rate").mean().round(3).to_dict()
        weights.append(load_file(run.path / "models/planner/model.safetensors"))
    gaps = [
        float(max((own[key] - weights[0][key]).abs().max() for key in own))
        for own in (weights[1], load_file(model / "model.safetensors"))
    ]
    print(json.dumps(found | {"largest gap between their weights": gaps[0], "largest change by RL": gaps[1]}, indent=2))

"""The part that measures the GPU recipes' training steps on one card.

A cluster recipe shards its model over several trainers. Here one trainer's share of a batch runs on the whole model,
so the time lacks the trainers' communication, and the memory includes the others' shards.
"""

import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

from cachetools import cached

from experiments.benchmarks.harness.processes import OUT_OF_MEMORY, Worker
from experiments.checks.gpu.options import CheckFailed, Options, Record
from experiments.checks.gpu.trainer_step import measure
from experiments.checks.gpu.workloads import RECIPES, Workload, workloads

Attempt = dict[str, Any]
_LORA_RANK = 32
"""A stage that does not fit is tried again with adapters of this rank."""


def check(options: Options, record: Record) -> None:
    """It passes if every stage was measured, as it is or else with LoRA. Equal workloads are measured once."""
    failed = []
    with Worker() as worker:
        attempt = cached({}, key=repr)(partial(_attempt, worker, options.device))  # RL's settings have no hash.
        for recipe in RECIPES:
            stages: dict[str, list[Attempt]] = {}
            for name, workload in workloads(recipe).items():
                stages[name] = attempts(workload if options.size == "full" else workload.toy(), attempt)
                record({recipe: stages})
                print(f"{recipe} {name}: {', then '.join(each['outcome'] for each in stages[name])}", flush=True)
                failed += [] if stages[name][-1]["outcome"] == "measured" else [f"{recipe} {name}"]
    if failed:
        raise CheckFailed(f"there is no measurement of {', '.join(failed)}")


def attempts(workload: Workload, attempt: Callable[[Workload], Attempt]) -> list[Attempt]:
    first = attempt(workload)
    if first["outcome"] == "out_of_memory" and not workload.settings.tuning.lora_rank:
        return [first, attempt(workload.with_lora(_LORA_RANK))]
    return [first]


def _attempt(worker: Worker, device: str, workload: Workload) -> Attempt:
    described = {key: value for key, value in vars(workload).items() if key != "settings"} | {
        "lora_rank": workload.settings.tuning.lora_rank,
        "micro_batch_tokens": workload.settings.optimizer.micro_batch_tokens,
    }
    try:
        return worker.call(measure, workload, device) | described
    except OUT_OF_MEMORY as error:
        return {"outcome": "out_of_memory", "error": str(error)} | described
    except Exception:
        return {"outcome": "error", "error": traceback.format_exc()} | described

"""Our side: the loop that `apex train` runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count

import apex
from apex.agents import Planner, PlannerSettings
from apex.core import Episode, Example, Need
from apex.models import LanguageModel, TorchEngine, Tuning
from apex.rl.environment import PlanEnvironment
from apex.rl.learner import PolicyLearner
from apex.rl.loop import RlLoop
from apex.rl.settings import RlSettings
from apex.training import OptimizerSettings
from experiments.benchmarks.harness.case import LEARNING_RATE, LORA_ALPHA, PROMPT, Case, Measurement, Meter, rewards
from rewards import Scheme, Weighted


class _NeverTied:
    needs: frozenset[Need] = frozenset()

    def __init__(self) -> None:
        self._steps = count(1)

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        return rewards(len(episodes), next(self._steps))


def measure(case: Case, budgets: Mapping[str, int]) -> Measurement:
    model = LanguageModel.load(case.model, case.device, precision=case.precision)
    if case.recipe:
        real = apex.load_environment(*case.recipe)
        prompt, reward = replace(real.reader.settings, max_new_tokens=case.max_new_tokens), real._plans.reward
        batches = [list(map(real.example, step)) for step in case.questions]
    else:
        prompt, reward = PlannerSettings(PROMPT, case.max_new_tokens), Scheme({"never_tied": Weighted(_NeverTied())})
        batches = [[Example(question, question, ()) for question in step] for step in case.questions]
    planner = Planner(TorchEngine(model, budgets["batch_tokens"]), prompt)
    settings = RlSettings(
        OptimizerSettings(LEARNING_RATE, micro_batch_tokens=budgets["micro_batch_tokens"]),
        tuning=Tuning(case.lora_rank, LORA_ALPHA),
        steps=len(case.questions),
        questions=len(case.questions[0]),
        samples=case.samples,
    )
    environment = PlanEnvironment(reward, [example for batch in batches for example in batch])
    loop = RlLoop(settings, planner, environment, PolicyLearner(model, settings=settings), model.codec.decode)
    loop.questions.batch = lambda number: batches[number - 1]  # type: ignore[method-assign]
    meter = Meter(model.network, case.device)
    for step in range(1, len(batches) + 1):
        meter.start_step()
        metrics = loop.step(step)
        meter.add("sample", metrics["time/sample"])
        meter.add("score", metrics["time/score"])
        meter.add("sampled_tokens", metrics["tokens"])
        meter.add("tied_groups", metrics["tied_groups"])
        meter.end_step()
    return meter.finish()

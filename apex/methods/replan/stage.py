"""The replanner's SFT, on gold plans that are cut where a step is said to have failed."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from apex.agents.plan_format import PlanFormat
from apex.core import Example, Plan
from apex.core.errors import require
from apex.core.plan import fill
from apex.methods.replan.agent import render_failure
from apex.models.text import TextCodec
from apex.runs.stages import EARLIER_STAGES, ModelStage, Run, fine_tune, training_share
from apex.training import Demonstration, SftSettings
from apex.training.gold_chains import OtherRelations, gold_chain, has_chain, prefix


@dataclass(frozen=True)
class ReplannerSft(ModelStage):
    """The `replanner` section: a stage that fine-tunes a copy of the trained planner.

    The planner stays as it is, so that the rows `replan` and `planner` begin with the same plans.
    """

    prompt: str
    sft: SftSettings

    name = "replanner"
    reads = ("replanner", "planner", "seed", EARLIER_STAGES)

    def check(self, run: Run) -> None:
        agent = run.config.method.agent
        asks_otherwise = agent["_target_"] == "apex.methods.replan.Replan" and agent["prompt"] != self.prompt
        require(not asks_otherwise, "replanner.prompt is not the prompt that it answers to; set method.agent.prompt")

    def run(self, run: Run) -> dict[str, Any]:
        start = str(run.resources.trained("planner"))
        form = PlanFormat.for_vocabulary(TextCodec.load(start), run.config.planner.max_steps)
        chosen = training_share(run, self.name, list(filter(has_chain, run.data.train)), self.sft)
        seed = run.seed(self.name)
        train, val = (replanning_examples(split, self.prompt, form, seed) for split in (chosen, run.data.val))
        return {"questions": len(chosen)} | fine_tune(run, self.name, start, self.name, train, val, self.sft)


def replanning_examples(examples: Sequence[Example], template: str, form: PlanFormat, seed: int) -> list[Demonstration]:
    """Return an SFT example for each gold plan, cut at a random step.

    At that step a wrong sub-question fails, or the right one does. The target is the rest of the plan.
    """
    random, other, made = Random(seed), OtherRelations(examples), []
    for example in filter(has_chain, examples):
        assert example.plan
        chain, steps = gold_chain(example), example.plan.steps
        done = random.randrange(len(steps))
        failed = (other(example, done, random) if random.random() < 2 / 3 else "") or chain.steps[done].text
        names = {s.number: s.answer if s.number <= done else f"#{s.number - done}" for s in chain.steps}
        rest = Plan(tuple(fill(step, names) for step in steps[done:]))
        prompt = render_failure(template, prefix(chain, done, failed))
        made.append(Demonstration(prompt, form.render(rest), example.weight))
    return made

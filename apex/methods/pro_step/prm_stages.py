"""The stages that train the process reward model on labelled steps, and measure it on steps of eval."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from pydantic import NonNegativeInt, PositiveFloat
from transformers import AutoConfig

from apex.agents import ChainPolicy
from apex.core import Engine, Example, Vocabulary
from apex.core.errors import require
from apex.methods.pro_step.prm import PrmPrompts, ProcessRewardModel, Verdict
from apex.methods.pro_step.step_cases import Case, agreement, built_cases, sampled_cases
from apex.methods.pro_step.step_labels import Critique, Judging, by_judge, by_rule
from apex.models.loading import free_memory, pretrained
from apex.models.text import TextCodec
from apex.runs.stages import (
    CheckStage,
    ModelStage,
    Run,
    Stage,
    check_teacher,
    eval_questions,
    factory,
    fine_tune,
    fixed_sample,
    held_out_questions,
    resumable_batches,
    starting_model,
    training_share,
)
from apex.training import Demonstration, SftSettings
from apex.training.gold_chains import OtherRelations, has_chain
from apex.training.trajectories import teaches_executor

_BATCH = 128
_VERDICT_TOKENS = 16


@dataclass(frozen=True)
class PrmTraining:
    """The `prm` section, whose stages train the PRM and measure it."""

    model: str | None
    samples: NonNegativeInt
    temperature: PositiveFloat
    check_questions: NonNegativeInt
    prompts: PrmPrompts
    critique: Critique
    judging: Judging
    sft: SftSettings

    def stages(self) -> list[Stage]:
        """Return its stages, in order."""
        return [PrmSft(self, self.model), PrmCheck(self)]


@dataclass
class PrmSft(ModelStage):
    """A stage that fine-tunes the PRM on steps that the rule or a judge has labelled."""

    settings: PrmTraining
    model: str | None
    """The model to start from, whose weights count among the run's inputs. None stands for the warm start."""

    name = "prm"
    reads = ("prm", "prm_judge", "planner_engine", "environment", "seed", "warm_start", "executor", "controller")
    before = ("tree", "rl")

    def check(self, run: Run) -> None:
        require(run.config.stepwise, "prm learns from a stepwise planner's steps; use experiment=pro_step")
        require("executor" in run.stages, "prm needs an executor of its own; use credit=decoupled")
        if self.model:
            pretrained(AutoConfig, starting_model(self.model, self.name))
        if _judge(run) and self.name in run.pending:
            check_teacher(_judge(run), "prm_judge")
        require(
            not self.settings.sft.epochs or _usable(run),
            "prm needs gold plans with sub-answers and evidence in data.train, besides tree.questions; add "
            "some, lower that, or add prm_judge=http",
        )

    def run(self, run: Run) -> dict[str, Any]:
        settings, folder = self.settings, run.folder.model(self.name)
        start = starting_model(self.model, self.name) if self.model else str(run.resources.trained("warm_start"))
        examples, codec = training_share(run, self.name, _usable(run), settings.sft), TextCodec.load(start)
        judge = cache(factory("prm_judge", _judge(run))) if _judge(run) else None
        examples_of = partial(self._examples, run, codec, judge, OtherRelations(run.data.train))
        kept = run.folder.checkpoints(self.name) / "labels"
        lines, _ = resumable_batches(kept, "prm labels", examples, _BATCH, examples_of, ("shown", "were labelled"))
        train = list(dict.fromkeys(Demonstration(*each) for line in lines for each in line["shown"]))
        require(train or not examples, "prm_judge: none of its replies ended in a verdict; fix it, or prm.judging")
        del judge, examples_of
        free_memory()
        summary = {"questions": len(examples), "unlabelled_steps": sum(line["unlabelled"] for line in lines)}
        summary |= fine_tune(run, self.name, start, self.name, train, [], settings.sft)
        ProcessRewardModel(run.resources.scoring_engine(folder), settings.prompts).save(folder)
        return summary

    def _examples(
        self,
        run: Run,
        codec: Vocabulary,
        judge: Callable[[], Engine] | None,
        other: OtherRelations,
        start: int,
        examples: Sequence[Example],
    ) -> Iterator[object]:
        settings = self.settings
        cases = _cases(run, settings, examples, other, run.seed(self.name, start))
        states = [case.state for case in cases]
        labels = by_judge(states, judge(), settings.prompts, settings.judging) if judge else _by_rule(settings, cases)
        rows = list(zip(cases, labels, settings.prompts.render(states, codec), strict=True))
        for example in examples:
            own = [(label, prompt) for case, label, (prompt, _) in rows if case.example is example]
            shown = [(prompt, _fitted(label, codec, settings), example.weight) for label, prompt in own if label]
            yield {"shown": shown, "unlabelled": len(own) - len(shown)}


@dataclass
class PrmCheck(CheckStage):
    """A stage that measures the PRM on steps of eval, against the rule's labels, whoever labelled its training."""

    settings: PrmTraining

    name = "prm_check"
    reads = ("prm",)
    before = ("tree", "rl")

    def run(self, run: Run) -> dict[str, Any]:
        asked = list(filter(_has_labels, eval_questions(run)))
        if not (chosen := fixed_sample(asked, self.settings.check_questions)):
            return {}
        cases = _cases(run, self.settings, chosen, OtherRelations(asked), 0)
        known = [(case, label) for case, label in zip(cases, _by_rule(self.settings, cases), strict=True) if label]
        verdicts = [verdict for verdict, _ in trained_prm(run).review([case.state for case, _ in known])]
        return {"questions": len(chosen), "cases": agreement(known, verdicts)}

    def results(self, summary: dict[str, Any]) -> dict[str, Any]:
        """Return its part of `results.json`."""
        return {"prm": summary}


def trained_prm(run: Run) -> ProcessRewardModel:
    """Load the PRM that this run has trained."""
    return ProcessRewardModel.load(run.resources.scoring_engine(folder := run.resources.trained("prm")), folder)


def _judge(run: Run) -> dict[str, Any]:
    return run.config.sections.get("prm_judge", {})


def _has_labels(example: Example) -> bool:
    return has_chain(example) and teaches_executor(example)


def _usable(run: Run) -> list[Example]:
    unseen, judged = set(held_out_questions(run)), _judge(run)
    return [e for e in run.data.train if e not in unseen and (e.has_evidence if judged else _has_labels(e))]


def _cases(
    run: Run, settings: PrmTraining, examples: Sequence[Example], other: OtherRelations, seed: int
) -> list[Case]:
    """Return sampled and built cases. The environment is new, so that a resumed stage finds the same."""
    stepwise, environment = run.resources.stepwise_planner("warm_start"), run.resources.environment()
    sampled = sampled_cases(examples, ChainPolicy(stepwise, environment), settings.samples, settings.temperature, seed)
    labelled = list(filter(_has_labels, examples))
    return sampled + built_cases(labelled, other, environment, stepwise.settings.options, seed)


def _by_rule(settings: PrmTraining, cases: Sequence[Case]) -> list[Verdict | None]:
    return [by_rule(case.example, case.state, settings.critique, settings.prompts) for case in cases]


def _fitted(label: Verdict, codec: Vocabulary, settings: PrmTraining) -> str:
    """Render a verdict with its critique cut, so that the PRM learns to reach the verdict within its token limit."""
    (critique,) = codec.clip([label.critique], max(settings.prompts.max_new_tokens - _VERDICT_TOKENS, 0))
    return replace(label, critique=critique).render()

"""Train the process reward model on labelled steps, and measure it on steps of eval."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from transformers import AutoConfig

from apex.agents import ChainPolicy, ProcessRewardModel
from apex.agents.prm import Verdict
from apex.core import Engine, Example, Vocabulary
from apex.core.errors import require
from apex.core.hashing import derive_seed
from apex.models.loading import free_memory, pretrained
from apex.models.text import TextCodec
from apex.runs.batches import kept_batches
from apex.runs.engines import check_teacher
from apex.runs.parts import starting_model
from apex.runs.pipeline import Run
from apex.runs.schema import PrmConfig
from apex.runs.stages.stepwise import unseen_questions
from apex.runs.targets import factory
from apex.runs.tuning import eval_questions, fixed_sample, share, tune
from apex.training import Demonstration
from apex.training.gold_chains import OtherRelations, has_chain
from apex.training.step_cases import Case, agreement, built_cases, sampled_cases
from apex.training.step_labels import by_judge, by_rule
from apex.training.trajectories import teaches_executor

_BATCH = 128
_VERDICT_TOKENS = 16


class PrmSft:
    name = "prm"
    reads = ("prm", "prm_judge", "planner_engine", "environment", "seed", "warm_start", "executor", "controller")

    def applies(self, run: Run) -> bool:
        return bool(run.config.prm or run.config.prm_judge)

    def check(self, run: Run) -> None:
        require(run.config.prm, "prm_judge labels steps for a PRM; add prm=t5, or drop it")
        config = _settings(run)
        require(run.config.stepwise, "prm learns from a stepwise planner's steps; use experiment=pro_step")
        require(not run.config.credit.joint, "prm needs an executor of its own; use credit=decoupled")
        if config.model:
            pretrained(AutoConfig, starting_model(config.model, self.name))
        if run.config.prm_judge and not run.has_done(self.name):
            check_teacher(run.config.prm_judge, "prm_judge")
        require(
            not config.sft.epochs or _usable(run),
            "prm needs gold plans with sub-answers and evidence in data.train, besides tree.questions; add "
            "some, lower that, or add prm_judge=http",
        )

    def outputs(self, run: Run) -> list[Path]:
        return [run.folder.model(self.name)]

    def run(self, run: Run) -> dict[str, Any]:
        config, folder = _settings(run), run.folder.model(self.name)
        start = starting_model(config.model, self.name) if config.model else str(run.parts.trained("warm_start"))
        examples, codec = share(run, self.name, _usable(run), config.sft), TextCodec.load(start)
        judge = cache(factory("prm_judge", run.config.prm_judge)) if run.config.prm_judge else None
        lessons = partial(self._lessons, run, codec, judge, OtherRelations(run.data.train))
        kept = run.folder.checkpoints(self.name) / "labels"
        lines, _ = kept_batches(kept, "prm labels", examples, _BATCH, lessons, ("shown", "were labelled"))
        shown = list(dict.fromkeys(Demonstration(*each) for line in lines for each in line["shown"]))
        require(shown or not examples, "prm_judge: none of its replies ended in a verdict; mend it, or prm.judging")
        del judge, lessons
        free_memory()
        summary = {"questions": len(examples), "unlabelled_steps": sum(line["unlabelled"] for line in lines)}
        summary |= tune(run, self.name, start, self.name, shown, [], config.sft)
        ProcessRewardModel(run.parts.small_engine(str(folder)), config.prompts).save(folder)
        return summary

    def _lessons(
        self,
        run: Run,
        codec: Vocabulary,
        judge: Callable[[], Engine] | None,
        other: OtherRelations,
        start: int,
        examples: Sequence[Example],
    ) -> Iterator[object]:
        config = _settings(run)
        cases = _cases(run, examples, other, derive_seed(run.config.seed, self.name, start))
        states = [case.state for case in cases]
        labels = by_judge(states, judge(), config.prompts, config.judging) if judge else _by_rule(run, cases)
        rows = list(zip(cases, labels, config.prompts.spell(states, codec), strict=True))
        for example in examples:
            own = [(label, prompt) for case, label, (prompt, _) in rows if case.example is example]
            shown = [(prompt, _fitted(label, codec, config), example.weight) for label, prompt in own if label]
            yield {"shown": shown, "unlabelled": len(own) - len(shown)}


class PrmCheck:
    """Against the rule's labels, whoever labelled its training."""

    name = "prm_check"
    reads = ("prm",)

    def applies(self, run: Run) -> bool:
        return run.config.prm is not None

    def check(self, run: Run) -> None:
        """Its settings are checked with the config."""

    def outputs(self, run: Run) -> list[Path]:
        """Its summary is all there is."""
        return []

    def run(self, run: Run) -> dict[str, Any]:
        asked = list(filter(_has_labels, eval_questions(run)))
        if not (chosen := fixed_sample(asked, _settings(run).check_questions)):
            return {}
        cases = _cases(run, chosen, OtherRelations(asked), 0)
        known = [(case, label) for case, label in zip(cases, _by_rule(run, cases), strict=True) if label]
        verdicts = [verdict for verdict, _ in run.parts.trained_prm().review([case.state for case, _ in known])]
        return {"questions": len(chosen), "cases": agreement(known, verdicts)}


def _settings(run: Run) -> PrmConfig:
    assert run.config.prm
    return run.config.prm


def _has_labels(example: Example) -> bool:
    return has_chain(example) and teaches_executor(example)


def _usable(run: Run) -> list[Example]:
    unseen, judged = set(unseen_questions(run)), run.config.prm_judge
    return [e for e in run.data.train if e not in unseen and (e.has_evidence if judged else _has_labels(e))]


def _cases(run: Run, examples: Sequence[Example], other: OtherRelations, seed: int) -> list[Case]:
    """A new environment remembers nothing, so a resumed stage finds the same."""
    config, stepper, environment = _settings(run), run.parts.trained_stepper("warm_start"), run.parts.environment()
    sampled = sampled_cases(examples, ChainPolicy(stepper, environment), config.samples, config.temperature, seed)
    return sampled + built_cases(list(filter(_has_labels, examples)), other, environment, stepper.settings.manner, seed)


def _by_rule(run: Run, cases: Sequence[Case]) -> list[Verdict | None]:
    config = _settings(run)
    return [by_rule(case.example, case.state, config.critique, config.prompts) for case in cases]


def _fitted(label: Verdict, codec: Vocabulary, config: PrmConfig) -> str:
    """With its critique cut, so that the PRM learns to reach its verdict within its cap."""
    (critique,) = codec.clip([label.critique], max(config.prompts.max_new_tokens - _VERDICT_TOKENS, 0))
    return replace(label, critique=critique).spell()

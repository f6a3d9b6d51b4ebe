"""CoRAG's stages: sample chains from final answers alone, and fine-tune the reader and the planner on the best."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from typing import Any

from apex.analysis.predictions import episode_record, read_steps
from apex.core import Episode, Example, Plan, State
from apex.core.errors import require
from apex.core.hashing import derive_seed
from apex.core.storage import read_jsonl, remove, write_jsonl
from apex.models.text import TextCodec
from apex.runs.batches import kept_batches
from apex.runs.pipeline import Run
from apex.runs.schema import ChainsConfig
from apex.runs.stages.executor import ExecutorSft
from apex.runs.stages.stepwise import unseen_questions
from apex.runs.tuning import tune
from apex.training import Demonstration
from apex.training.chain_lessons import chain_lessons, sub_answer_lessons
from apex.training.rejection import Kept, best_chains

_BATCH = 64


class WarmReader(ExecutorSft):
    """The executor's usual fine-tuning, which here is the reader that chains are sampled with."""

    name = "warm_reader"

    def applies(self, run: Run) -> bool:
        return run.config.chains is not None


class ChainSampling:
    name = "chains"
    reads = ("chains", "planner_engine", "environment", "seed", "warm_start", "warm_reader")

    def applies(self, run: Run) -> bool:
        return run.config.chains is not None

    def check(self, run: Run) -> None:
        require(run.config.stepwise, "CoRAG needs a stepwise planner; add stepwise=t5")
        require(not run.config.controller, "a controller has no choice to make in CoRAG's single searches; drop it")
        require(unseen_questions(run), "CoRAG needs training questions with answers, and their evidence in the corpus")

    def outputs(self, run: Run) -> list[Path]:
        return [run.folder.chains]

    def run(self, run: Run) -> dict[str, Any]:
        def sampled(start: int, batch: Sequence[Example]) -> Iterator[object]:
            # A new environment remembers nothing, so a resumed stage finds the same chains.
            models = run.parts.trained_stepper("warm_start"), run.parts.environment(WarmReader.name)
            known, seed = [(e.question, e.answers) for e in batch], derive_seed(run.config.seed, self.name, start)
            return map(_line, batch, best_chains(known, *models, _settings(run), seed))

        folder, counted = run.folder.checkpoints(self.name), ("reached", "reached the answer")
        lines, reached = kept_batches(folder, self.name, unseen_questions(run), _BATCH, sampled, counted)
        write_jsonl(run.folder.chains, lines)
        remove(run.folder.checkpoints(self.name))
        return {"questions": len(lines), "reached": reached}


class ReaderChainSft:
    """The sub-answer task."""

    name = "executor"
    reads = ("chains", "executor", "seed")

    def applies(self, run: Run) -> bool:
        return run.config.chains is not None

    def check(self, run: Run) -> None:
        """Its settings are checked with the config."""

    def outputs(self, run: Run) -> list[Path]:
        return [run.folder.model(self.name)]

    def run(self, run: Run) -> dict[str, Any]:
        if not run.parts.executor_engine.runs_our_weights:
            return {"steps": 0}
        settings, start = _settings(run), str(run.parts.trained(WarmReader.name))
        random = Random(derive_seed(run.config.seed, self.name))
        steps = [(example, step) for example, chain, _ in _kept(run) for step in chain.steps if step.rounds]
        steps = [pair for pair in steps if settings.reader_sft.epochs and random.random() < settings.sub_answers]
        assert run.config.stepwise
        shown = sub_answer_lessons(steps, run.config.stepwise.manner, run.config.executor, TextCodec.load(start))
        return tune(run, self.name, start, self.name, shown, [], settings.reader_sft)


class ChainSft:
    """The tasks of the next sub-query and the final answer, with stopping and the guess that decoding scores."""

    name = "chain_sft"
    reads = ("chains", "stepwise", "seed", "warm_start")

    def check(self, run: Run) -> None:
        require(run.config.chains, "planner_stage is CoRAG's; use experiment=corag")

    def outputs(self, run: Run) -> list[Path]:
        return [run.folder.model("planner")]

    def run(self, run: Run) -> dict[str, Any]:
        settings, start = _settings(run), str(run.parts.trained("warm_start"))
        kept = list(_kept(run)) if settings.sft.epochs else []
        random, stepwise = Random(derive_seed(run.config.seed, self.name)), run.config.stepwise
        assert stepwise
        shown = [lesson for each in kept for lesson in chain_lessons(*each, stepwise.prompts, ["stop", "guess"])]
        asks = [lesson for each in kept for lesson in chain_lessons(*each, stepwise.prompts, ["next"])]
        shown += [lesson for lesson in asks if random.random() < settings.sub_queries]
        found = run.parts.retriever().search([e.question for e, _, _ in kept], stepwise.passages) if kept else []
        passages = [[hit.passage for hit in hits] for hits in found]
        prompts = stepwise.answer_prompts([chain for _, chain, _ in kept], passages, TextCodec.load(start))
        shown += [Demonstration(p, e.answers[0], e.weight) for (p, _), (e, _, _) in zip(prompts, kept, strict=True)]
        return {"chains": len(kept)} | tune(run, self.name, start, "planner", shown, [], settings.sft)


def _settings(run: Run) -> ChainsConfig:
    assert run.config.chains
    return run.config.chains


def _line(example: Example, kept: Kept | None) -> dict[str, Any]:
    line = {"id": example.id, "question": example.question, "gold": example.answers, "reached": False, "steps": []}
    if kept is None:
        return line
    steps = episode_record(Episode(example.question, Plan(())).ended_in(kept.state))["steps"]
    return line | {
        "reached": kept.reached,
        "likelihood": kept.likelihood,
        "best_prefix": kept.best_prefix,
        "steps": steps,
    }


def _kept(run: Run) -> Iterator[tuple[Example, State, int]]:
    """Each chain that is trained on, with how many of its steps are enough."""
    lines: Sequence[dict[str, Any]] = read_jsonl(run.folder.chains)
    for example, line in zip(unseen_questions(run), lines, strict=True):
        if line["steps"] and (line["reached"] or not _settings(run).reached_only):
            yield example, State(example.question, read_steps(line)), line["best_prefix"]

"""CoRAG's stages: sample chains from final answers alone, and fine-tune the reader and the planner on the best."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from apex.agents.search import ExecutorSettings, Search, reading_prompts
from apex.analysis.predictions import episode_record, read_steps
from apex.core import Episode, Example, Plan, State, StepOptions, StepResult, Task, Vocabulary
from apex.core.errors import require
from apex.io.storage import read_jsonl, remove, write_jsonl
from apex.methods.corag.rejection import Kept, RejectionSettings, best_chains
from apex.models.text import TextCodec
from apex.runs.stages import ExecutorSft, ModelStage, Run, Stage, fine_tune, held_out_questions, resumable_batches
from apex.training import Demonstration, SftSettings
from apex.training.sft import in_chat
from apex.training.stepwise_examples import chain_examples

_BATCH = 64
_CHAINS = "chains.jsonl"
Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, kw_only=True)
class CoRagTraining(RejectionSettings):
    """The `chains` section. Its stages take the place of the executor's SFT and of RL."""

    questions: PositiveInt
    reached_only: bool
    sub_queries: Share
    sub_answers: Share
    sft: SftSettings
    reader_sft: SftSettings

    def stages(self) -> list[Stage]:
        """Return its stages, in order."""
        return [WarmReader(), ChainSampling(self), ReaderChainSft(self), ChainSft(self)]


class WarmReader(ExecutorSft):
    """A stage that fine-tunes the executor as usual, as the reader that chains are sampled with."""

    name = "warm_reader"
    before = ("executor",)


@dataclass
class ChainSampling:
    """A stage that samples chains for the held-out questions, and keeps the best of each."""

    settings: CoRagTraining

    name = "chains"
    reads = ("chains", "planner_engine", "environment", "seed", "warm_start", "warm_reader")
    before = ("executor",)

    def check(self, run: Run) -> None:
        require(run.config.stepwise, "CoRAG needs a stepwise planner; add stepwise=t5")
        require(not run.config.controller, "a controller has no choice to make in CoRAG's single searches; drop it")
        needed = "CoRAG needs training questions with answers, and their evidence in the corpus"
        require(held_out_questions(run), needed)

    def outputs(self, run: Run) -> list[Path]:
        return [run.folder.path / _CHAINS]

    def run(self, run: Run) -> dict[str, Any]:
        def sampled(start: int, batch: Sequence[Example]) -> Iterator[object]:
            # A new environment remembers nothing, so a resumed stage finds the same chains.
            models = run.resources.stepwise_planner("warm_start"), run.resources.environment(WarmReader.name)
            known, seed = [(e.question, e.answers) for e in batch], run.seed(self.name, start)
            return map(_line, batch, best_chains(known, *models, self.settings, seed))

        folder, counted = run.folder.checkpoints(self.name), ("reached", "reached the answer")
        lines, reached = resumable_batches(folder, self.name, held_out_questions(run), _BATCH, sampled, counted)
        write_jsonl(run.folder.path / _CHAINS, lines)
        remove(folder)
        return {"questions": len(lines), "reached": reached}


@dataclass
class ReaderChainSft(ModelStage):
    """A stage that fine-tunes the reader on the sub-answers of the kept chains."""

    settings: CoRagTraining

    name = "executor"
    reads = ("chains", "executor", "seed")
    replaces = ("executor", "executor_check")

    def run(self, run: Run) -> dict[str, Any]:
        if not run.resources.engines.executor.runs_our_weights:
            return {"steps": 0}
        settings, start = self.settings, str(run.resources.trained(WarmReader.name))
        random = Random(run.seed(self.name))
        steps = [(example, step) for example, chain, _ in _kept(run, settings) for step in chain.steps if step.rounds]
        steps = [pair for pair in steps if settings.reader_sft.epochs and random.random() < settings.sub_answers]
        assert run.config.stepwise
        train = sub_answer_examples(steps, run.config.stepwise.options, run.config.executor, TextCodec.load(start))
        train = in_chat(train, run.config.executor.chat)
        return fine_tune(run, self.name, start, self.name, train, [], settings.reader_sft)


@dataclass
class ChainSft(ModelStage):
    """A stage that fine-tunes the planner on the kept chains: the next sub-query, stopping, guessing and answering."""

    settings: CoRagTraining

    name = "chain_sft"
    role = "planner"
    reads = ("chains", "stepwise", "seed", "warm_start")
    replaces = ("rl",)

    def run(self, run: Run) -> dict[str, Any]:
        settings, start = self.settings, str(run.resources.trained("warm_start"))
        kept = list(_kept(run, settings)) if settings.sft.epochs else []
        random, stepwise = Random(run.seed(self.name)), run.config.stepwise
        assert stepwise
        train = [each for chain in kept for each in chain_examples(*chain, stepwise.prompts, ["stop", "guess"])]
        asks = [each for chain in kept for each in chain_examples(*chain, stepwise.prompts, ["next"])]
        train += [each for each in asks if random.random() < settings.sub_queries]
        found = run.resources.retriever().search([e.question for e, _, _ in kept], stepwise.passages) if kept else []
        passages = [[hit.passage for hit in hits] for hits in found]
        prompts = stepwise.answer_prompts([chain for _, chain, _ in kept], passages, TextCodec.load(start))
        train += [Demonstration(p, e.answers[0], e.weight) for (p, _), (e, _, _) in zip(prompts, kept, strict=True)]
        return {"chains": len(kept)} | fine_tune(run, self.name, start, self.role, train, [], settings.sft)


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


def _kept(run: Run, settings: CoRagTraining) -> Iterator[tuple[Example, State, int]]:
    """Yield each chain that is trained on, with its question and how many of its steps are enough."""
    for example, line in zip(held_out_questions(run), read_jsonl(run.folder.path / _CHAINS), strict=True):
        if line["steps"] and (line["reached"] or not settings.reached_only):
            yield example, State(example.question, read_steps(line)), line["best_prefix"]


def sub_answer_examples(
    steps: Sequence[tuple[Example, StepResult]], options: StepOptions, reader: ExecutorSettings, vocabulary: Vocabulary
) -> list[Demonstration]:
    """Return the reader's SFT examples: each step's answer, after the prompt that its last round had."""
    searches = [Search(Task(step.text, example.question, options=options), step.rounds) for example, step in steps]
    return [
        Demonstration(prompt, step.answer or reader.prompts.no_answer, example.weight)
        for (example, step), (prompt, _) in zip(steps, reading_prompts(searches, vocabulary, reader), strict=True)
    ]

"""The executor's fine-tuning: first on steps, labelled by rule or by a teacher, and then on final answers."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cache
from typing import Any

from transformers import AutoConfig

from apex.cluster.engines import check_teacher
from apex.config.targets import factory
from apex.core import Engine, Example, Vocabulary
from apex.core.errors import require
from apex.models.loading import free_memory, pretrained
from apex.models.text import TextCodec
from apex.runs.batches import resumable_batches
from apex.runs.models import starting_model
from apex.runs.stage import ModelStage, Run
from apex.runs.stages.composer import READER, train_composer
from apex.runs.tuning import SftData, fine_tune, training_share
from apex.training import Demonstration
from apex.training.sft import in_chat
from apex.training.teaching import lessons, teach
from apex.training.trajectories import build_trajectories, teaches_executor

_TEACHER_BATCH = 256
_Counted = tuple[list[Demonstration], dict[str, int]]
"""SFT examples, with counts for the manifest."""


class ExecutorSft(ModelStage):
    """A stage that fine-tunes the executor on gold steps as the real retriever answers them, and then to compose."""

    name = "executor"
    reads: tuple[str, ...] = ("executor", "engine", "teacher", "val", "seed", "index")

    def check(self, run: Run) -> None:
        start, engine = starting_model(run.config.executor.model, "executor"), run.resources.engines.executor
        if engine.runs_our_weights:
            pretrained(AutoConfig, start)
        if run.pending:
            engine.check(start)
        trained = engine.runs_our_weights or not run.config.teacher
        require(trained, "teacher: an executor behind engine=http is not trained; drop one of them")
        self.check_teacher(run, self.name)

    def check_teacher(self, run: Run, stage: str) -> None:
        """Refuse a teacher that cannot be used, if `stage` is still to run."""
        if run.config.teacher and stage in run.pending:
            check_teacher(run.config.teacher)

    def run(self, run: Run) -> dict[str, Any]:
        if not run.resources.engines.executor.runs_our_weights:
            return {"steps": 0}
        start = starting_model(run.config.executor.model, "executor")
        data = self.examples(run, TextCodec.load(start), self.name)
        config = run.config.executor
        if not (config.pools and config.composer_questions and config.sft.epochs):
            return data.counts | fine_tune(run, self.name, start, self.name, data.train, data.val, config.sft)
        if not run.folder.model(READER).exists():
            fine_tune(run, self.name, start, READER, data.train, data.val, config.sft)
        summary = train_composer(run, self.name, data.train)
        steps = sum(line["stage"] == self.name and line["step"] > 0 for line in run.folder.read_metrics())
        return data.counts | {"demonstrations": len(data.train), "steps": steps + summary["steps"], "composer": summary}

    def examples(self, run: Run, student: Vocabulary, stage: str) -> SftData:
        """Return the executor's SFT examples. A teacher's are kept among the checkpoints of `stage`."""
        config, teacher = run.config.executor, run.config.teacher
        usable = [e for e in run.data.train if (e.has_evidence and e.answers if teacher else teaches_executor(e))]
        examples = training_share(run, self.name, usable, config.sft)
        splits = {"train": examples, "val": run.data.val if examples and config.sft.validations_per_epoch else ()}
        if teacher:
            engine = cache(factory("teacher", teacher))
            (train, counts), (val, _) = (_taught(run, stage, *split, student, engine) for split in splits.items())
            require(train or not examples, "teacher: none of its answers was right; try another, or leave it out")
            engine.cache_clear()
            free_memory()
        else:
            (train, counts), (val, _) = (_by_rule(run, chosen, student) for chosen in splits.values())
        summary = {"questions": len(examples), "skipped_questions": len(run.data.train) - len(usable)} | counts
        return SftData(in_chat(train, config.chat), in_chat(val, config.chat), summary)


def _taught(
    run: Run, stage: str, split: str, examples: Sequence[Example], student: Vocabulary, teacher: Callable[[], Engine]
) -> _Counted:
    settings, retriever = run.config.executor, run.resources.retriever()
    rows, kept = resumable_batches(
        run.folder.checkpoints(stage) / f"teacher-{split}",
        f"teacher on {split}",
        lessons(examples, settings),
        _TEACHER_BATCH,
        lambda _, batch: (
            {"shown": list(map(asdict, shown))} for shown in teach(batch, teacher(), retriever, student, settings)
        ),
        ("shown", "were right"),
    )
    distinct = dict.fromkeys(Demonstration(**each) for row in rows for each in row["shown"])
    return list(distinct), {"trajectories": len(rows), "kept_trajectories": kept}


def _by_rule(run: Run, examples: Sequence[Example], student: Vocabulary) -> _Counted:
    built = build_trajectories(examples, run.resources.retriever(), student, run.config.executor)
    return built.demonstrations, {"gold_steps": built.steps, "misses": built.misses, "mended_misses": built.mended}

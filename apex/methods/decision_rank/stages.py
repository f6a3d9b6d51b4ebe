"""DecisionRank's stages: the generative teacher, the student, and their measure on gold steps of eval."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from statistics import fmean
from typing import Annotated, Any, cast

from pydantic import Field, NonNegativeFloat, NonNegativeInt
from transformers import AutoConfig

from apex.analysis.intervals import mean_interval
from apex.core.errors import InputError, require
from apex.core.progress import progress
from apex.io.storage import read_jsonl, write_jsonl
from apex.methods.decision_rank.listwise import DecisionRank, GenerativeRank, ListFormat, Lists, Order
from apex.methods.decision_rank.training import NDCG_AT, GoldList, Ranked, RankTrainer, for_training, gold_lists
from apex.models import CrossEncoder, LanguageModel, TorchEngine
from apex.models.loading import pretrained
from apex.models.text import TextCodec
from apex.runs.stages import (
    CheckStage,
    ModelStage,
    Run,
    Stage,
    eval_questions,
    fine_tune,
    fixed_sample,
    starting_model,
    train_model,
    training_share,
)
from apex.training import Demonstration, SftSettings
from apex.training.distributed_context import DistributedContext
from apex.training.trajectories import gold_tasks, teaches_executor

_BATCH = 128


@dataclass(frozen=True)
class RankerSettings:
    """The model that the teacher or the student starts from, and its fine-tuning."""

    model: str | None
    sft: SftSettings


@dataclass(frozen=True)
class RankerTraining:
    """The `ranking` section, whose stages train the teacher and the student, and measure both."""

    lists: ListFormat
    moved: Annotated[float, Field(ge=0, le=1)]
    teacher: RankerSettings
    student: RankerSettings
    on_policy_weight: NonNegativeFloat
    check_steps: NonNegativeInt
    cross_encoder: CrossEncoder | None

    def stages(self) -> list[Stage]:
        """Return its stages, in order."""
        if not self.teacher.model:
            raise InputError("ranking.teacher.model is not set; name the model that the teacher starts from")
        return [RankTeacherSft(self, self.teacher.model), RankerSft(self, self.student.model), RankerCheck(self)]


@dataclass
class RankTeacherSft(ModelStage):
    """A stage that fine-tunes the generative teacher to put the gold evidence first."""

    settings: RankerTraining
    model: str

    name = "rank_teacher"
    reads = ("ranking.lists", "ranking.moved", "ranking.teacher", "val", "seed", "index")

    def check(self, run: Run) -> None:
        settings = self.settings
        for role, model in ((self.name, settings.teacher.model), (RankerSft.name, settings.student.model)):
            if model is not None:
                pretrained(AutoConfig, start := starting_model(model, role))
                settings.lists.separator(TextCodec.load(start))
        needed = "DecisionRank needs gold steps with their evidence in data.train; `apex label` can make some"
        require(any(map(teaches_executor, run.data.train)), needed)

    def run(self, run: Run) -> dict[str, Any]:
        settings, start = self.settings, starting_model(self.model, self.name)
        sft, codec = settings.teacher.sft, TextCodec.load(start)
        draws = max(1, math.ceil(sft.epochs))  # Each epoch moves the evidence anew, or its letter would be learnt.
        lists = _training_lists(run, settings, self.name, sft, draws)
        prompts, separator = settings.lists.prompts(_asked(lists), codec), settings.lists.separator(codec)
        rankings = [settings.lists.render(each.order, separator) for each in lists]
        train = [Demonstration(prompt, ranking) for (prompt, _), ranking in zip(prompts, rankings, strict=True)]
        return fine_tune(run, self.name, start, self.name, train, [], replace(sft, epochs=sft.epochs / draws))


@dataclass
class RankerSft(ModelStage):
    """A stage that trains the one-pass student on the teacher's rankings."""

    settings: RankerTraining
    model: str | None
    """The model to start from. None stands for the teacher."""

    name = "ranker"
    reads = ("ranking", "seed", "rank_teacher")

    def run(self, run: Run) -> dict[str, Any]:
        settings, teacher = self.settings, str(run.resources.trained(RankTeacherSft.name))
        start, sft = starting_model(self.model or teacher, self.name), settings.student.sft
        if not (stored := run.folder.checkpoints(self.name) / "ranked.jsonl").exists():
            lists = _asked(_training_lists(run, settings, self.name, sft))
            engine = run.resources.engines.small(teacher)
            orders = _in_batches("the teacher ranks", lists, partial(_orders, GenerativeRank(engine, settings.lists)))
            prompts = settings.lists.prompts(lists, TextCodec.load(start))
            write_jsonl(stored, (asdict(Ranked(p, tuple(o))) for (p, _), o in zip(prompts, orders, strict=True)))
            del engine
        ranked = [Ranked(line["prompt"], tuple(line["order"])) for line in read_jsonl(stored)]
        trainer = partial(_trainer, settings, run.resources.engines.small, teacher, ranked) if ranked else None
        return {"lists": len(ranked)} | train_model(run, self.name, start, self.name, sft.tuning, trainer)


@dataclass
class RankerCheck(CheckStage):
    """A stage that measures each reranker's nDCG and time on gold steps of eval."""

    settings: RankerTraining

    name = "ranker_check"
    reads = ("ranking", "ranker")

    def run(self, run: Run) -> dict[str, Any]:
        settings = self.settings
        tasks = fixed_sample(gold_tasks(eval_questions(run)), settings.check_steps)
        if not (lists := gold_lists(tasks, run.resources.retriever(), max(settings.lists.depth, NDCG_AT))):
            return {}
        shown = [(query, passages[: settings.lists.depth]) for query, passages in _asked(lists)]
        teacher, student = (run.resources.scoring_engine(run.resources.trained(n)) for n in ("rank_teacher", "ranker"))
        arms: dict[str, Callable[[Lists], list[Order]]] = {
            "retriever": lambda asked: [list(range(len(passages))) for _, passages in asked],
            "teacher": partial(_orders, GenerativeRank(teacher, settings.lists)),
            "decision_rank": partial(_orders, DecisionRank(student, settings.lists)),
        }
        if settings.cross_encoder:
            arms["cross_encoder"] = partial(_by_pairs, settings.cross_encoder)
        rows: dict[str, dict[str, Any]] = {}
        alone = [[position] for position in range(len(lists))]
        for name, rank in arms.items():
            rank(shown[:1])  # Loads and probes the model.
            started, orders = time.perf_counter(), _in_batches(f"{self.name} {name}", shown, rank)
            seconds = (time.perf_counter() - started) / len(lists)
            scores = list(map(GoldList.ndcg, lists, orders))
            gains = [score - each.ndcg(()) for score, each in zip(scores, lists, strict=True)]
            rows[name] = {"ndcg": fmean(scores), "seconds": seconds}
            rows[name] |= {"gain": fmean(gains), "gain_ci": mean_interval(gains, alone)}
        return {"steps": len(lists), "ceiling": fmean(each.ndcg(each.order) for each in lists), "rows": rows}

    def results(self, summary: dict[str, Any]) -> dict[str, Any]:
        """Return its part of `results.json`."""
        return {"rerankers": summary}


def _training_lists(run: Run, settings: RankerTraining, stage: str, sft: SftSettings, draws: int = 1) -> list[GoldList]:
    examples = training_share(run, stage, list(filter(teaches_executor, run.data.train)), sft)
    lists = gold_lists(gold_tasks(examples), run.resources.retriever(), settings.lists.depth)
    return for_training(lists * draws, settings.lists.depth, settings.moved, run.seed(stage))


def _trainer(
    settings: RankerTraining,
    engine: Callable[[str], object],
    teacher: str,
    ranked: Sequence[Ranked],
    seed: int,
    model: LanguageModel,
    workers: DistributedContext,
) -> RankTrainer:
    scorer, sft = cast(TorchEngine, engine(teacher)), settings.student.sft
    return RankTrainer(model, scorer, ranked, settings.lists, sft, settings.on_policy_weight, seed, workers)


def _asked(lists: Sequence[GoldList]) -> Lists:
    return [(each.query, each.passages) for each in lists]


def _orders(ranker: DecisionRank | GenerativeRank, lists: Lists) -> list[Order]:
    return [order for order, _ in ranker.rank(lists)]


def _by_pairs(encoder: CrossEncoder, lists: Lists) -> list[Order]:
    pairs = [(query, f"{p.title}. {p.text}") for query, passages in lists for p in passages]
    scores = iter(encoder.score([query for query, _ in pairs], [text for _, text in pairs]))
    rows = [[next(scores) for _ in passages] for _, passages in lists]
    return [sorted(range(len(row)), key=row.__getitem__, reverse=True) for row in rows]


def _in_batches(title: str, lists: Lists, rank: Callable[[Lists], list[Order]]) -> list[Order]:
    orders: list[Order] = []
    with progress(title) as report:
        for start in range(0, len(lists), _BATCH):
            orders += rank(lists[start : start + _BATCH])
            report(len(orders), len(lists), "")
    return orders

"""Every config key and its type. The values are in `conf/`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from apex.agents import DeciderPrompts, ExecutorSettings, ListFormat, PlannerSettings, PrmPrompts, StepperSettings
from apex.agents.prompts import check_template
from apex.core import InputError
from apex.models.language_model import Precision
from apex.runs.redaction import redacted
from apex.training import DpoSettings, GrpoSettings, SftSettings
from apex.training.chain_lessons import Lesson
from apex.training.rejection import RejectionSettings
from apex.training.step_labels import Critique, Judging
from apex.training.tree_search import TreeSettings

Node = dict[str, Any]
"""Has a `_target_`, whose signature says which keys it takes."""
Share = Annotated[float, Field(ge=0, le=1)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


@dataclass(frozen=True, kw_only=True)
class PlannerConfig(PlannerSettings):
    model: str
    sft: SftSettings


@dataclass(frozen=True, kw_only=True)
class ExecutorConfig(ExecutorSettings):
    model: str
    sft: SftSettings
    single_shot_passages: PositiveInt
    check_steps: NonNegativeInt


@dataclass(frozen=True, kw_only=True)
class StepwiseConfig(StepperSettings):
    lessons: Annotated[list[Lesson], Field(min_length=1)]
    setbacks: Share


@dataclass(frozen=True, kw_only=True)
class ChainsConfig(RejectionSettings):
    questions: PositiveInt
    reached_only: bool
    sub_queries: Share
    sub_answers: Share
    sft: SftSettings
    reader_sft: SftSettings


@dataclass(frozen=True)
class ReplannerConfig:
    prompt: str
    sft: SftSettings

    def __post_init__(self) -> None:
        check_template("prompt", self.prompt, {"question", "facts", "failed"})


class DeciderConfig(_Section):
    model: str
    prompts: DeciderPrompts
    negatives: PositiveInt
    passages: PositiveInt
    cases: NonNegativeInt
    check_questions: NonNegativeInt
    sft: SftSettings


class PrmConfig(_Section):
    model: str | None
    samples: NonNegativeInt
    temperature: PositiveFloat
    check_questions: NonNegativeInt
    prompts: PrmPrompts
    critique: Critique
    judging: Judging
    sft: SftSettings


@dataclass(frozen=True, kw_only=True)
class TreeConfig(TreeSettings):
    questions: PositiveInt


class RankTeacherConfig(_Section):
    model: str
    sft: SftSettings


class RankerConfig(_Section):
    model: str | None
    sft: SftSettings


class RankingConfig(_Section):
    lists: ListFormat
    moved: Share
    teacher: RankTeacherConfig
    student: RankerConfig
    on_policy_weight: NonNegativeFloat
    check_steps: NonNegativeInt
    cross_encoder: Node | None


class SemanticConfig(_Section):
    encoder: Node
    decider: str | None
    nearest: PositiveInt
    threshold: Share
    max_wrong: Share | None


class CacheConfig(_Section):
    path: str | None
    audit: bool
    rewritten: bool
    semantic: SemanticConfig | None


class ValConfig(_Section):
    share: float = Field(ge=0, lt=1)
    max_questions: NonNegativeInt


class CreditConfig(_Section):
    name: str
    gold_answers: Node | None
    joint: bool
    """Whether one model is both planner and executor, and RL trains all of it."""


class MethodConfig(_Section):
    name: str = Field(pattern=r"^\w[\w.-]*$")
    agent: Node
    sieve: str | None = None


class RowConfig(_Section):
    agent: Node
    planner: str | None = "planner"
    """The model that plans, or None. Any but `planner` makes the row a baseline, which a comparison's arms share."""
    sieve: str | None = None


class EvaluationConfig(_Section):
    rows: dict[str, RowConfig | None]
    plan_metrics: dict[Annotated[str, Field(pattern=r"^plan_\w+$")], Node | None]
    plans_only: list[str]
    blame: bool
    rewards: bool
    batch_questions: PositiveInt


class RuntimeConfig(_Section):
    pool: Node
    ray: bool
    address: str | None
    device: Literal["auto", "cpu", "cuda"]
    precision: Precision
    activation_checkpointing: bool
    train_workers: NonNegativeInt
    strategy: Literal["ddp", "fsdp"]
    engines: NonNegativeInt | None
    placement: Literal["shared", "apart"]
    restarts: NonNegativeInt
    wait_seconds: PositiveFloat
    checkpoint_every: PositiveInt
    sft_checkpoint_every: PositiveInt
    keep_checkpoints: PositiveInt

    @property
    def trainers(self) -> int:
        """This process may be on a node with no GPU, and holds no device of Ray's."""
        return max(self.train_workers, int(bool(self.address) or self.placement == "apart" or self.strategy == "fsdp"))


class ControllerConfig(_Section):
    search_cost: NonNegativeFloat
    gold_steps: PositiveInt
    iterations: PositiveInt
    learning_rate: PositiveFloat


class LoggingConfig(_Section):
    tensorboard: bool
    wandb: dict[str, Any] | None
    rollouts_every: NonNegativeInt


class Config(_Section):
    name: str
    seed: NonNegativeInt
    out: str | None
    data: Node
    val: ValConfig
    retriever: Node
    planner: PlannerConfig
    executor: ExecutorConfig
    rl: GrpoSettings
    reward: Node
    schedule: Node
    credit: CreditConfig
    method: MethodConfig
    engine: Node
    planner_engine: Node | None
    teacher: Node | None
    controller: ControllerConfig | None
    stepwise: StepwiseConfig | None
    chains: ChainsConfig | None
    prm: PrmConfig | None
    prm_judge: Node | None
    tree: TreeConfig | None
    dpo: DpoSettings | None
    replanner: ReplannerConfig
    decider: DeciderConfig | None
    ranking: RankingConfig | None
    sieves: dict[str, Node]
    cache: CacheConfig | None
    environment: Node
    evaluation: EvaluationConfig
    runtime: RuntimeConfig
    logging: LoggingConfig
    warm_start_stage: Node
    planner_stage: Node
    stages: list[Node]


def validate(values: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        if first["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            raise InputError(f"unknown config key {key}; remove it. `apex train --cfg` lists the keys") from error
        if first["type"] == "value_error":
            raise InputError(f"{key}.{first['ctx']['error']}") from error
        shown = "" if first["type"] == "missing" else f" is {redacted(first['input'], tuple(key.split('.')))!r}"
        raise InputError(f"{key}{shown}: {first['msg'].lower()}") from error

"""The shared config keys and their types. The values are in `conf/`."""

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
    with_config,
)

from apex.agents import ExecutorSettings, PlannerSettings, StepwiseSettings
from apex.config.targets import explained
from apex.core.errors import require
from apex.models.language_model import Precision
from apex.rl.settings import RlSettings
from apex.training import SftSettings
from apex.training.stepwise_examples import ExampleKind

Node = dict[str, Any]
"""A config node with a `_target_`, whose signature says which keys the node takes."""
Share = Annotated[float, Field(ge=0, le=1)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


@dataclass(frozen=True, kw_only=True)
class PlannerConfig(PlannerSettings):
    """The `planner` section: the planner's settings, the model that it starts from, and its warm start."""

    model: str
    sft: SftSettings
    one_step_plans: NonNegativeFloat = 0.0
    parser: Node | None = None


@dataclass(frozen=True, kw_only=True)
class ExecutorConfig(ExecutorSettings):
    """The `executor` section: the executor's settings, the model that it starts from, and its fine-tuning."""

    model: str
    sft: SftSettings
    single_shot_passages: PositiveInt
    check_steps: NonNegativeInt
    composer_questions: NonNegativeInt = 0


@dataclass(frozen=True, kw_only=True)
class StepwiseConfig(StepwiseSettings):
    """The `stepwise` section: a stepwise planner's settings, and the kinds of SFT example that it learns from."""

    lessons: Annotated[list[ExampleKind], Field(min_length=1)]
    setbacks: Share


@with_config(extra="ignore")
@dataclass(frozen=True, kw_only=True)
class RlConfig(RlSettings):
    """The `rl` section. It may also have keys that its advantage and its loss take, such as `clip`."""

    advantage: Node
    loss: Node

    @property
    def known_keys(self) -> set[str]:
        """The keys that RL itself, the advantage or the loss takes."""
        return {*vars(self), *self.advantage, *self.loss} - {"_target_"}


class CacheConfig(_Section):
    """The `cache` section, which puts a cache of sub-questions in front of the environment."""

    path: str | None
    audit: bool
    rewritten: bool
    semantic: Node | None


class ValConfig(_Section):
    """The `val` section, which says how much of train is cut off for validation."""

    share: float = Field(ge=0, lt=1)
    max_questions: NonNegativeInt
    per_file: NonNegativeInt


class CreditConfig(_Section):
    """The `credit` section, which says whether RL runs a plan's steps with gold answers filled in."""

    name: str
    gold_answers: Node | None


class MethodConfig(_Section):
    """The `method` section: the run's own way of answering, and the name of its row."""

    name: str = Field(pattern=r"^\w[\w.-]*$")
    agent: Node
    sieve: str | None = None


class RowConfig(_Section):
    """An entry of `evaluation.rows`: a way of answering that is reported beside the run's method."""

    agent: Node
    planner: str | None = "planner"
    """The model that plans, or None. Any but `planner` makes the row a baseline, which a comparison's arms share."""
    executor: Literal["trained", "untrained"] = "trained"
    """`untrained` reads with `executor.model` as it was before its fine-tuning."""
    sieve: str | None = None


class EvaluationConfig(_Section):
    """The `evaluation` section, which says what is reported on the eval sets."""

    rows: dict[str, RowConfig | None]
    plan_metrics: dict[Annotated[str, Field(pattern=r"^plan_\w+$")], Node | None]
    plans_only: list[str]
    blame: bool
    rewards: bool
    batch_questions: PositiveInt | None


class RuntimeConfig(_Section):
    """The `runtime` section: devices, precision, workers and checkpoints."""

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
    tensor_parallel: PositiveInt
    restarts: NonNegativeInt
    wait_seconds: PositiveFloat
    checkpoint_every: PositiveInt
    sft_checkpoint_every: PositiveInt
    keep_checkpoints: PositiveInt
    trim_checkpoints: bool

    @property
    def trainers(self) -> int:
        """The number of Ray Train workers, or 0 to train in the driver.

        A cluster, `placement=apart` and FSDP need at least one, since the driver may be on a node with no GPU, and
        holds none of Ray's devices.
        """
        return max(self.train_workers, int(bool(self.address) or self.placement == "apart" or self.strategy == "fsdp"))


class LoggingConfig(_Section):
    """The `logging` section, which says where metrics go and which rollouts are kept."""

    tensorboard: bool
    wandb: dict[str, Any] | None
    rollouts_every: NonNegativeInt


class Config(_Section):
    """A whole config. Any section that is not listed here has a `_target_`, and is kept in `sections`."""

    name: str
    seed: NonNegativeInt
    out: str | None
    data: Node
    val: ValConfig
    retriever: Node
    planner: PlannerConfig
    stepwise: StepwiseConfig | None = None
    executor: ExecutorConfig
    rl: RlConfig
    reward: Node
    schedule: Node
    credit: CreditConfig
    method: MethodConfig
    engine: Node
    planner_engine: Node | None = None
    teacher: Node | None = None
    controller: Node | None = None
    support_model: str | None = None
    sieves: dict[str, Node] = {}
    cache: CacheConfig | None = None
    environment: Node
    evaluation: EvaluationConfig
    runtime: RuntimeConfig
    logging: LoggingConfig
    warm_start_stage: Node
    planner_stage: Node
    stages: list[Node]
    sections: dict[str, Node]


def own_sections(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the sections that a method or a user has added."""
    return {name: node for name, node in values.items() if name not in Config.model_fields and node is not None}


def validate(values: Mapping[str, Any]) -> Config:
    """Check the values against the schema. An error names the key."""
    sections = own_sections(values)
    for name, node in sections.items():
        require(
            isinstance(node, dict) and "_target_" in node,
            f"unknown config key {name}; remove it, or give it a _target_",
        )
    try:
        config = Config.model_validate(
            {k: v for k, v in values.items() if k in Config.model_fields} | {"sections": sections}
        )
    except ValidationError as error:
        raise explained(error) from None
    for key in values["rl"]:
        require(
            key in config.rl.known_keys,
            f"unknown config key rl.{key}; neither RL nor this algorithm takes it, so remove it",
        )
    return config

"""Building the environment that scores plans, from a config and a run's resources."""

from collections.abc import Sequence
from typing import Any

from apex.config.schema import Config
from apex.config.targets import build_together, factory
from apex.core import Credit, Example, Reward
from apex.core.data import CONTEXT_NEEDS, EXECUTION_NEEDS
from apex.rl.environment import PlanEnvironment
from apex.runs.resources import RunResources


def reward_and_credit(config: Config) -> tuple[Reward, Credit | None]:
    """Build the reward and the rule for gold answers together, so that they share their encoders."""
    specs = {"reward": config.reward, "credit.gold_answers": config.credit.gold_answers}
    reward, *credit = build_together(*(factory(key, spec) for key, spec in specs.items() if spec))
    return reward, credit[0] if credit else None


def plan_environment(
    config: Config,
    resources: RunResources,
    train: Sequence[Example] = (),
    val: Sequence[Example] = (),
    executor: str = "executor",
    runs_plans: bool = True,
) -> PlanEnvironment:
    """Return the config's environment over the model `executor`, with only those parts that the reward needs.

    Without `runs_plans`, it is for episodes that come already run. On a cluster, a worker runs the reward's models.
    """
    workers = resources.workers
    reward: Any
    reward, credit = reward_and_credit(config) if runs_plans else (factory("reward", config.reward)(), None)
    reward.host = workers.as_remote_actor("reward", factory("reward", config.reward), ("call_term",), reward)
    if credit and (spec := config.credit.gold_answers):
        credit = workers.as_remote_actor("credit", factory("credit.gold_answers", spec), ("gold_answers",), credit)
    needs, answers_val = reward.needs(), bool(val) and config.rl.validate_answers
    search = resources.environment(executor) if runs_plans and (answers_val or needs & {*EXECUTION_NEEDS}) else None
    context = resources.pool.reward_context(executor) if needs & CONTEXT_NEEDS else None
    return PlanEnvironment(reward, train, val, search, context, credit, config.rl.compose, answers_val)

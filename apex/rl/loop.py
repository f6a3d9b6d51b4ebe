"""The RL loop. It runs on the driver, on a laptop as on a cluster, and for every kind of policy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from apex.agents import Planner
from apex.core import Episode, Example
from apex.core.hashing import derive_seed
from apex.rl.advantages import AdvantageFunction, group_advantages, reads_steps, with_advantages
from apex.rl.batch import make_batch
from apex.rl.engines import Engines
from apex.rl.entropy_guard import EntropyGuard
from apex.rl.environment import PlanEnvironment
from apex.rl.extensions import with_extensions
from apex.rl.learner import PolicyLearner
from apex.rl.metrics import PhaseTimer, validation_metrics
from apex.rl.policy import Policy
from apex.rl.questions import QuestionSampler, usable_questions
from apex.rl.records import Batch, Group, Rollout
from apex.rl.replay import ReplayBuffer
from apex.rl.settings import RlSettings
from apex.rl.token_steps import Decode
from apex.training.loop import Schedule


@dataclass
class RlLoop:
    """The steps of RL. `apex.training.fit` calls them in order, validates, and keeps checkpoints."""

    settings: RlSettings
    policy: Policy
    environment: PlanEnvironment
    learner: PolicyLearner
    """It is in this process, or it stands for one on each of Ray Train's workers."""
    decode: Decode
    """The policy's tokenizer, from ids to text."""
    engines: Engines = Engines()
    advantage: AdvantageFunction = group_advantages
    seed: int = 0
    val_policy: Policy | None = None
    """The policy as it is validated, if that differs: one that runs its own plans then composes its answers."""
    log_rollouts: Callable[[int, Sequence[Group]], None] = lambda step, groups: None

    def step(self, step: int) -> dict[str, float]:
        """Sample plans, run and score them, update the weights, and return the step's metrics."""
        settings = self.settings
        timer = PhaseTimer()
        groups: list[Group] = []
        for questions, seed in self.questions.draws(step):  # More than one draw only with dynamic sampling.
            examples = [example for example in questions for _ in range(settings.samples)]
            with timer("sample"):
                texts = [example.question for example in questions]
                episodes = self.policy.plan(texts, settings.samples, self.entropy_guard.temperature, seed)
            with timer("execute"):
                if not self.policy.runs_its_plans:
                    episodes = self.environment.execute(examples, episodes, settings.execute_share)
            with timer("score"):
                rollouts = self.environment.rollouts(examples, episodes, step, settings.steps, self._step_decoder)
            if settings.extensions:
                with timer("extend"):
                    rollouts = self._extended(rollouts, step, derive_seed(seed, "extend"))
            with timer("score"):
                groups += with_advantages(rollouts, settings.samples, self.advantage)
            if sum(not group.is_tied for group in groups) >= settings.questions:
                break
        with timer("batch"):
            replayed = self.replay.draw(step)
            temperature = self.entropy_guard.temperature
            groups, batch = make_batch(step, groups, replayed, temperature, self.policy.max_new_tokens, settings)
            self.replay.add(groups)
            self.entropy_guard.observe(batch.metrics["entropy"])
            self.log_rollouts(step, groups)
        with timer("sleep"):
            self.engines.sleep()
        with timer("update"):
            metrics = self.update(batch)
        with timer("publish"):
            self.engines.sync_weights(self.learner)
        return timer.seconds | metrics

    def update(self, batch: Batch) -> dict[str, float]:
        """Train on a batch, and return the metrics of its rollouts and of the update."""
        return {**batch.metrics, **self.learner.update(batch)}

    def validate(self) -> dict[str, float]:
        """Score greedy plans on `val`, under the reward weights of step 0 so that annealing does not move the score."""
        episodes = (self.val_policy or self.policy).plan([example.question for example in self.val])
        if not self.policy.runs_its_plans:
            episodes = self.environment.execute(self.val, episodes, self.settings.execute_share, training=False)
        rollouts = self.environment.rollouts(self.val, episodes, 0, self.settings.steps)
        answered = [r for r in rollouts if self.environment.answers(r.example, False) and not r.episode.plan_only]
        return validation_metrics(rollouts, answered)

    def _extended(self, rollouts: Sequence[Rollout], step: int, seed: int) -> list[Rollout]:
        settings, environment = self.settings, self.environment

        def extend(episodes: Sequence[Episode]) -> list[Episode]:
            return cast(Planner, self.policy).extend(
                episodes, settings.extensions, self.entropy_guard.temperature, seed
            )

        def score(examples: Sequence[Example], episodes: Sequence[Episode]) -> list[Rollout]:
            executed = environment.execute(examples, episodes)
            return environment.rollouts(examples, executed, step, settings.steps, self._step_decoder)

        return with_extensions(rollouts, settings.samples, extend, score)

    def __post_init__(self) -> None:
        settings, reward = self.settings, self.environment.reward
        train, self.val = usable_questions(self.environment, self.policy.runs_its_plans)
        self.schedule = Schedule(settings.steps, settings.validate_every if self.val else 0)
        self.questions = QuestionSampler(train, reward, settings, self.seed)
        self.replay = ReplayBuffer(settings.self_imitation, self.seed)
        self.entropy_guard = EntropyGuard(settings.temperature, settings.min_entropy)
        self._step_decoder = self.decode if reads_steps(self.advantage) else None
        self.engines.sync_weights(self.learner)

    def snapshot(self) -> dict[str, Any]:
        """Return all that later steps depend on besides the learner, as JSON data."""
        return {
            "memory": self.environment.snapshot(),
            "successes": self.replay.snapshot(),
            "temperature": self.entropy_guard.temperature,
            "extra_draws": self.questions.extra_draws,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Go back to what `snapshot` returned, once the learner has. Release 0.1.0 stored only the memory."""
        self.environment.restore(snapshot["memory"])
        self.replay.restore(snapshot.get("successes", []))
        self.entropy_guard.temperature = snapshot.get("temperature", self.settings.temperature)
        self.questions.extra_draws = snapshot.get("extra_draws", 0)
        self.engines.sync_weights(self.learner)

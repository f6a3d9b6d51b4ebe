"""RLlib's PPO for the search controller. Import it only once Ray is up."""

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

from apex.agents.controller import LearnedController
from apex.core.control import Move, Outcome, Signals

Observation = np.ndarray[Any, np.dtype[np.float32]]


class ControlEnv(gymnasium.Env[Observation, int]):
    """A Gymnasium environment that replays one of `trees`. Each further search costs, and the end pays F1."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._trees: list[Outcome] = [tree for tree in config["trees"] if tree.after]
        self._cost: float = config["search_cost"]
        self.observation_space = gymnasium.spaces.Box(0, 1, (len(Signals._fields),))
        self.action_space: Any = gymnasium.spaces.Discrete(len(Move))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._at = self._trees[self.np_random.integers(len(self._trees))]
        return self._observation(), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        searches = Move(action) != Move.ACCEPT
        self._at = self._at.after[Move(action)] if searches else self._at
        ends = not (searches and self._at.after)
        return self._observation(), ends * self._at.f1 - searches * self._cost, ends, False, {}

    def _observation(self) -> Observation:
        return np.array(self._at.signals, np.float32).clip(0, 1)


def train_controller(
    trees: Sequence[Outcome],
    search_cost: float,
    iterations: int,
    learning_rate: float,
    seed: int,
    seen: Callable[[int, LearnedController], None],
) -> LearnedController:
    """Train a controller by PPO on the trees, and call `seen` with it after each iteration."""
    logging.getLogger("ray").setLevel(logging.ERROR)
    config = (
        PPOConfig()
        .environment(ControlEnv, env_config={"trees": trees, "search_cost": search_cost})
        .env_runners(num_env_runners=0, num_envs_per_env_runner=32, batch_mode="complete_episodes")
        .training(gamma=1.0, lr=learning_rate, train_batch_size_per_learner=512, minibatch_size=128)
        .training(num_epochs=4, entropy_coeff=0.003)
        .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[32], fcnet_activation="tanh", vf_share_layers=False))
        .debugging(seed=seed % 2**31, log_level="ERROR", log_sys_usage=False)
    )
    with warnings.catch_warnings(action="ignore"):  # RLlib warns of its own deprecations.
        algorithm = config.build_algo()
        try:
            for iteration in range(1, iterations + 1):
                algorithm.train()
                seen(iteration, controller := _extracted(algorithm.get_module()))
        finally:
            algorithm.stop()
    return controller


def _extracted(module: Any) -> LearnedController:
    """Return the policy as plain numbers, so that using it needs neither RLlib nor a pickle."""
    parts = [*module.encoder.actor_encoder.modules(), *module.pi.modules()]
    return LearnedController([(p.weight.tolist(), p.bias.tolist()) for p in parts if isinstance(p, torch.nn.Linear)])

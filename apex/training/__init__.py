"""Training: SFT, policy gradient and DPO, and the loop that runs them.

In RL a `Collector` samples and scores episodes, an advantage function turns each group's rewards into advantages, and a
`GrpoTrainer` applies a policy loss to them. `fit` runs any trainer, with validation, `Checkpoints` and resuming.
"""

from apex.training.advantages import Advantages, Rollout, centred, group_advantages
from apex.training.checkpoints import Checkpoints
from apex.training.dpo import DpoSettings, DpoTrainer, Preference
from apex.training.grpo import GrpoTrainer
from apex.training.grpo_settings import GrpoSettings
from apex.training.loop import Schedule, Trainer, fit
from apex.training.losses import PolicyTokens, clipped_loss, linear_in_advantage
from apex.training.optimizer import Optimizer, OptimizerSettings
from apex.training.problem import Problem
from apex.training.rollouts import Collector, Policy
from apex.training.sft import Demonstration, SftSettings, SftTrainer
from apex.training.weight_sync import WeightSync

__all__ = [
    "Advantages", "Checkpoints", "Collector", "Demonstration", "DpoSettings", "DpoTrainer", "GrpoSettings",
    "GrpoTrainer", "Optimizer", "OptimizerSettings", "Policy", "PolicyTokens", "Preference", "Problem", "Rollout",
    "Schedule", "SftSettings", "SftTrainer", "Trainer", "WeightSync", "centred", "clipped_loss", "fit",
    "group_advantages", "linear_in_advantage",
]  # fmt: skip

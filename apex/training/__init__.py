"""What all training shares: SFT, DPO, the optimizer, checkpoints, and `fit`, which runs any trainer.

This is also the public home of what an RL algorithm's author needs. That code is in `apex.rl`.
"""

from apex.rl.advantages import centred, group_advantages
from apex.rl.losses import PolicyTokens, clipped_loss, linear_in_advantage
from apex.rl.records import Advantages, Rollout
from apex.training.checkpoints import Checkpoints
from apex.training.dpo import DpoSettings, DpoTrainer, Preference
from apex.training.learner import Learner
from apex.training.loop import Schedule, Trainer, fit
from apex.training.optimizer import Optimizer, OptimizerSettings
from apex.training.sft import Demonstration, SftSettings, SftTrainer

__all__ = [
    "Advantages", "Checkpoints", "Demonstration", "DpoSettings", "DpoTrainer", "Learner", "Optimizer",
    "OptimizerSettings", "PolicyTokens", "Preference", "Rollout", "Schedule", "SftSettings", "SftTrainer", "Trainer",
    "centred", "clipped_loss", "fit", "group_advantages", "linear_in_advantage",
]  # fmt: skip

"""Trainers, and the loop that runs them."""

from apex.training.checkpoints import Checkpoints
from apex.training.dpo import DpoSettings, DpoTrainer, Preference
from apex.training.grpo import GrpoTrainer
from apex.training.grpo_settings import GrpoSettings
from apex.training.loop import Schedule, fit
from apex.training.optimizer import OptimizerSettings
from apex.training.publishing import Publisher
from apex.training.rollouts import Collector, Policy, Problem
from apex.training.sft import Demonstration, SftSettings, SftTrainer
from apex.training.stored_prm import StoredPrm

__all__ = [
    "Checkpoints", "Collector", "Demonstration", "DpoSettings", "DpoTrainer", "GrpoSettings", "GrpoTrainer",
    "OptimizerSettings", "Policy", "Preference", "Problem", "Publisher", "Schedule", "SftSettings", "SftTrainer",
    "StoredPrm", "fit",
]  # fmt: skip

"""Trainers, and the loop that runs them."""

from apex.training.checkpoints import Checkpoints
from apex.training.grpo import GrpoSettings, GrpoTrainer, Problem
from apex.training.loop import fit
from apex.training.optimizer import OptimizerSettings
from apex.training.sft import Demonstration, SftSettings, SftTrainer
from apex.training.trajectories import build_trajectories

__all__ = [
    "Checkpoints", "Demonstration", "GrpoSettings", "GrpoTrainer", "OptimizerSettings", "Problem", "SftSettings",
    "SftTrainer", "build_trajectories", "fit",
]  # fmt: skip

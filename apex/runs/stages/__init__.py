"""The stages that the methods share, and all that a stage of your own needs.

A stage gets a `Run`. It makes its training data from `run.data` and `run.resources`, and hands that to `fine_tune` or
`train_model`, which bring checkpoints, resuming, metrics and Ray Train with them.
"""

from apex.cluster.engines import check_teacher
from apex.config.targets import factory
from apex.runs.batches import resumable_batches
from apex.runs.caching import folder_hashes
from apex.runs.models import starting_model
from apex.runs.resources import RunResources, plan_parser
from apex.runs.stage import EARLIER_STAGES, CheckStage, ModelStage, Run, Stage
from apex.runs.stages.controller import ControllerPpo
from apex.runs.stages.evaluate import Baselines, Evaluate
from apex.runs.stages.executor import ExecutorSft
from apex.runs.stages.executor_check import ExecutorCheck
from apex.runs.stages.index import Index
from apex.runs.stages.label import Label
from apex.runs.stages.report import Report
from apex.runs.stages.rl import OneModelRl, PlannerRl
from apex.runs.stages.stepwise import StepwiseWarmStart, held_out_questions
from apex.runs.stages.warm_start import MoreSft, WarmStart, plan_demonstrations
from apex.runs.tuning import SftData, eval_questions, fine_tune, fixed_sample, train_model, training_share

__all__ = [
    "EARLIER_STAGES", "Baselines", "CheckStage", "ControllerPpo", "Evaluate", "ExecutorCheck", "ExecutorSft", "Index",
    "Label", "ModelStage", "MoreSft", "PlannerRl", "Report", "Run", "RunResources", "Stage", "StepwiseWarmStart",
    "WarmStart", "check_teacher", "eval_questions", "factory", "fine_tune", "fixed_sample", "folder_hashes",
    "held_out_questions", "plan_demonstrations", "resumable_batches", "starting_model", "train_model", "training_share",
    "OneModelRl", "SftData",
    "plan_parser",
]  # fmt: skip

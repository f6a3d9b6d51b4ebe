"""A tiny planner that RL can improve in a few steps, and what watches its training."""

from dataclasses import replace
from functools import cache

import torch

from apex.agents import Planner, PlannerSettings
from apex.config.compose import compose
from apex.config.schema import validate
from apex.config.targets import factory
from apex.core import Example, Plan
from apex.models import LanguageModel, TorchEngine
from apex.rl.environment import PlanEnvironment
from apex.rl.learner import PolicyLearner
from apex.rl.loop import RlLoop
from apex.rl.overlap import OverlappedLoop
from apex.rl.settings import RlSettings
from apex.training import Demonstration, OptimizerSettings, SftSettings, SftTrainer, clipped_loss, fit
from rewards import Format, Scheme, Structure, Weighted

SHORT, LONG = "Who directed it?", "Who directed it?\nWhere was #1 born?"
QUESTIONS = [Example("same id", f"Question {n}?", (), Plan(LONG.split("\n"))) for n in range(5)]
SCHEME = Scheme({"format": Weighted(Format(), 0.1), "structure": Weighted(Structure())})


class Lines:
    def __init__(self, stop_at=None):
        self.lines, self.stop_at = {}, stop_at

    def begin(self, after_step, total_steps):
        self.after_step = after_step

    def record(self, step, metrics):
        if step == self.stop_at:
            raise KeyboardInterrupt
        self.lines[step] = metrics


def weights(model):
    return torch.cat([weight.detach().flatten() for weight in model.network.parameters()])


def undecided(model):
    """Make a model, fresh from its folder, a planner that writes the wrong, one-step plan three times in four."""
    model.network.load_state_dict(_undecided_weights(model.network.name_or_path))
    return Planner(TorchEngine(model), PlannerSettings("{question}", max_new_tokens=16))


@cache
def _undecided_weights(folder):
    model = LanguageModel.load(folder, "cpu")
    shown = [Demonstration(e.question, text) for e in QUESTIONS for text in (SHORT, SHORT, SHORT, LONG)]
    trainer = SftTrainer(model, shown, [], SftSettings(OptimizerSettings(1e-2), epochs=60, batch_size=20))
    fit(trainer, trainer.schedule)
    return model.network.state_dict()


def rl_loop(model, policy, environment, settings, loss=clipped_loss, checkpoints=None, **parts):
    off_policy = "engines" in parts
    learner = PolicyLearner(model, checkpoints, settings=settings, loss=loss, off_policy=off_policy)
    kind = OverlappedLoop if settings.overlap else RlLoop
    return kind(settings, policy, environment, learner, model.codec.decode, **parts)


def grpo(model, planner, val=(), parts=None, **changes):
    settings = RlSettings(OptimizerSettings(1e-3), steps=25, questions=2, samples=8, validate_every=0)
    return rl_loop(model, planner, PlanEnvironment(SCHEME, QUESTIONS, val), replace(settings, **changes), **parts or {})


def configured(model, planner, *overrides, scheme=SCHEME):
    """The loop that a config's `rl` section describes, at a size and a rate for the tiny planner."""
    small = ("rl.steps=25", "rl.questions=2", "rl.samples=8", "rl.optimizer.learning_rate=1e-3")
    rl = validate(compose([*small, *overrides])).rl
    functions = {key: factory(key, getattr(rl, key), positional=1).bound() for key in ("advantage", "loss")}
    return rl_loop(model, planner, PlanEnvironment(scheme, QUESTIONS), rl, **functions)


def run_rl(loop, observer=None, must_stop=lambda: False):
    return fit(loop, loop.schedule, loop.learner, observer, must_stop)


def batch_of(loop, step):
    """Take a step without its update, and return its batch and its groups."""
    seen = []
    loop.log_rollouts = lambda step, groups: seen.append(groups)
    loop.update = lambda batch: seen.insert(0, batch) or {}
    loop.step(step)
    return seen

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
from apex.training import (
    Collector,
    Demonstration,
    GrpoSettings,
    GrpoTrainer,
    OptimizerSettings,
    Problem,
    SftSettings,
    SftTrainer,
    clipped_loss,
    fit,
    group_advantages,
)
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


def grpo(model, planner, val=(), on_rollouts=None, advantage=group_advantages, loss=clipped_loss, **changes):
    settings = GrpoSettings(OptimizerSettings(1e-3), steps=25, questions=2, samples=8, validate_every=0)
    settings = replace(settings, **changes)
    collector = Collector(planner, Problem(QUESTIONS, val, SCHEME), settings, 0, on_rollouts, advantage)
    return GrpoTrainer(model, collector, settings, loss=loss)


def configured(model, planner, *overrides, scheme=SCHEME):
    """The trainer that a config's `rl` section describes, at a size and a rate for the tiny planner."""
    small = ("rl.steps=25", "rl.questions=2", "rl.samples=8", "rl.optimizer.learning_rate=1e-3")
    rl = validate(compose([*small, *overrides])).rl
    advantage, loss = (factory(key, getattr(rl, key), positional=1).bound() for key in ("advantage", "loss"))
    return GrpoTrainer(model, Collector(planner, Problem(QUESTIONS, (), scheme), rl, 0, None, advantage), rl, loss=loss)

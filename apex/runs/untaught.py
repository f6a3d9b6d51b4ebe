"""Refusing a planner that has never seen a plan."""

import re

from apex.config.compose import compose
from apex.config.schema import Config
from apex.core.errors import require
from apex.models.loading import read_config
from apex.runs.models import starting_model

_STOCK_T5 = re.compile(r"(^|/)(flan-)?t5-(v1_1-)?(small|base|large|xl|xxl|3b|11b)/?$", re.IGNORECASE)


def require_taught_planner(config: Config, cause: str) -> None:
    """Refuse a published T5 with no examples in its prompt. It answers the question, and that would pass for a plan."""
    planner = config.planner
    require(
        planner.chat.examples or not (_STOCK_T5.search(planner.model) or _is_taught_elsewhere(config)),
        f"{cause}, and {planner.model} has never seen a plan, so it would write guessed answers in their place. Start "
        "from a trained planner (planner.model=RUN), use a chat model that is shown examples (planner=few_shot), or "
        "train on questions with plans, which `apex label FILE run=RUN` can write",
    )


def _is_taught_elsewhere(config: Config) -> bool:
    """Whether the planner is an encoder-decoder that cannot know the default prompt, as a copy of a published one.

    This package saves its models with transformers 5, so an older file is not of its making.
    """
    model = read_config(starting_model(config.planner.model, "planner"))
    is_older = int((model.transformers_version or "0").partition(".")[0]) < 5
    return bool(model.is_encoder_decoder and is_older and config.planner.prompt == compose([])["planner"]["prompt"])

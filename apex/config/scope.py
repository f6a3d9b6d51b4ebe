"""Which overrides act on models that are already trained. Any other is refused, so that none is lost in silence."""

from collections.abc import Collection, Sequence
from typing import Literal

from apex.config.compose import GROUPS
from apex.config.overrides import key_of, within
from apex.config.schema import Config
from apex.core.errors import require

Command = Literal["ask", "eval", "label", "environment"]
TRAINING_ONLY = (
    *("data.train", "data.max_train", "data.val", "data.weights", "val", "stages", "warm_start_stage", "planner_stage"),
    *("planner.sft", "planner.one_step_plans", "planner.full_tuning_rate", "stepwise.lessons", "stepwise.setbacks"),
    *("executor.sft", "executor.check_steps", "executor.composer_questions"),
    *("rl", "reward", "schedule", "algorithm", "credit", "controller", "teacher", "logging.rollouts_every"),
    *("runtime.activation_checkpointing", "runtime.train_workers", "runtime.strategy", "runtime.trim_checkpoints"),
    *("runtime.checkpoint_every", "runtime.sft_checkpoint_every", "runtime.keep_checkpoints"),
)
_EVALUATION_ONLY = ("name", "out", "data", "evaluation", "logging", "method.name", "cache.audit", "runtime.restarts")
_IN_AN_ENVIRONMENT = ("data", "val", "reward", "schedule", "credit", "rl.compose", "rl.steps")
TRAINER_KEYS = ("rl.questions", "rl.samples", "rl.temperature", "rl.optimizer.learning_rate")
"""The keys that an export for another trainer passes on to it."""
_CORPUS_READING = ("data.corpus_fields", "data.chunk_words")
_ALSO_IN_ASK = ("data.corpus", *_CORPUS_READING, "data.encoding", "evaluation.batch_questions")


def acts_in_ask(key: str) -> bool:
    """Whether a key that acts in an evaluation also acts on single questions."""
    return key == "data" or within(key, _ALSO_IN_ASK) or not within(key, _EVALUATION_ONLY)


def acts_in_environment(key: str) -> bool:
    """Whether a key that acts on trained models also acts on a plan's reward."""
    return within(key, _IN_AN_ENVIRONMENT) or not within(key, (*_EVALUATION_ONLY, "method", "cache", "support_model"))


def only_scores(key: str) -> bool:
    """Whether a key acts on a plan's reward, and not on single questions."""
    return within(key, _IN_AN_ENVIRONMENT)


def refuse_idle(overrides: Sequence[str], command: Command, own_sections: Collection[str] = ()) -> None:
    """Refuse an override that the command would not read. A key that no config has is left to be named as unknown."""
    training = {*TRAINING_ONLY, *own_sections, *GROUPS.difference(Config.model_fields, ["experiment"])}
    training -= {"teacher"} if command == "label" else set()
    training -= {"runtime.train_workers"} if "runtime=cluster" in overrides else set()  # Its engines follow that key.
    for text in overrides:
        key = key_of(text)
        if command == "environment" and within(key, _IN_AN_ENVIRONMENT):
            continue
        answers_only = command == "environment" and not acts_in_environment(key)
        require(not answers_only, f"{key} has no effect on a plan's reward; leave it out")
        require(key != "support_model" or command == "ask", f"{key} only acts in `apex ask`; leave it out")
        adds_section = text.startswith("+") and key.partition(".")[0] not in Config.model_fields
        trains = (within(key, training) or adds_section) and text != "controller=null"
        require(not trains, f"{key} only acts in `apex train`; leave it out")
        require(command != "ask" or acts_in_ask(key), f"{key} has no effect on `apex ask`; give it to `apex eval`")


def refuse_without_corpus(overrides: Sequence[str], corpus: str | None) -> None:
    """Refuse the keys that say how `data.corpus` is read, if there is none."""
    for key in map(key_of, overrides):
        require(corpus or not within(key, _CORPUS_READING), f"{key} acts on data.corpus; give that too")

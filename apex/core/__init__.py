"""The records, protocols and answer scoring that every other package shares. Nothing here imports torch.

A data set gives `Example`s. A planner turns a question into a `Plan`, an `Environment` runs it one `State` at a time,
and reward terms score the resulting `Episode`. Every record is frozen.
"""

from apex.core.chat import Chat, Prompt, Segment, Shot
from apex.core.control import Controller, Move, Signals
from apex.core.corpus import Corpus
from apex.core.data import DataFile, Example, GoldStep, Hit, Need, Passage, Passages, Source, Splits
from apex.core.episode import (
    Action,
    Ask,
    Completion,
    Cost,
    Episode,
    Fact,
    Finish,
    Reply,
    Round,
    State,
    StepOptions,
    StepResult,
    Task,
    Turn,
)
from apex.core.errors import InputError
from apex.core.evidence import found_supports
from apex.core.plan import Plan
from apex.core.protocols import (
    Contradictions,
    Credit,
    Dataset,
    Encoder,
    Engine,
    Environment,
    Executor,
    QuestionJudge,
    Retriever,
    Reward,
    RewardTerm,
    Sampling,
    Score,
    ScoringEngine,
    Sieve,
    StepJudge,
    UpdatableEngine,
    Vocabulary,
)
from apex.core.reward_context import RewardContext
from apex.core.scoring import exact_match, strict_f1, strict_match, token_f1

__all__ = [
    "Action", "Ask", "Completion", "Contradictions", "Controller", "Corpus", "Cost", "Credit", "DataFile", "Dataset",
    "Encoder", "Engine", "Environment", "Episode", "Example", "Executor", "Fact", "Finish", "GoldStep", "Hit",
    "InputError", "StepOptions", "Move", "Need", "Passage", "Passages", "Plan", "QuestionJudge", "Reply", "Retriever",
    "Reward", "RewardTerm", "Round", "Sampling", "Score", "ScoringEngine", "Sieve", "Signals", "Source", "Splits",
    "State", "StepJudge", "StepResult", "Task", "Turn", "UpdatableEngine", "Vocabulary", "exact_match", "strict_f1",
    "strict_match", "token_f1", "Chat", "Prompt", "Segment", "Shot", "RewardContext", "found_supports",
]  # fmt: skip

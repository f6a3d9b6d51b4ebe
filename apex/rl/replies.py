"""The environment as other programs use it: questions by id, and rewards for a planner's replies."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self

from apex.core import Example, InputError, Score
from apex.core.errors import require
from apex.rl.environment import PlanEnvironment
from apex.rl.reply_reader import ReplyReader
from apex.rl.trl_rewards import RewardFunction, reward_functions

if TYPE_CHECKING:
    from datasets import Dataset


class ReplyEnvironment:
    """A run's data, retriever, frozen executor and reward. `apex.load_environment` makes one."""

    def __init__(
        self,
        plans: PlanEnvironment,
        splits: Mapping[str, Sequence[Example]],
        reader: ReplyReader,
        total_steps: int,
        closing: ExitStack,
    ) -> None:
        self._plans = plans
        self.reader = reader
        self.model = reader.model
        """The hub name or the folder of the planner's model."""
        self.max_new_tokens = reader.settings.max_new_tokens
        self.total_steps = total_steps
        self._closing = closing
        self._splits = _by_id(splits)
        self._examples = {key: example for split in self._splits.values() for key, example in split.items()}

    def examples(self, split: str = "train") -> dict[str, Example]:
        """Return a split's questions with their gold labels, by id."""
        require(split in self._splits, f"there is no split {split!r}; the splits are: {', '.join(self._splits)}")
        return dict(self._splits[split])

    def dataset(self, split: str = "train") -> "Dataset":
        """Return the `id` and the planner's `prompt` of each question of a split that the reward can judge."""
        from datasets import Dataset

        judged = {key: e for key, e in self.examples(split).items() if self._plans.reward.judges(e)}
        prompts = [self.reader.prompt(example.question) for example in judged.values()]
        return Dataset.from_dict({"id": list(judged), "prompt": prompts})

    def score(
        self,
        ids: Sequence[str],
        replies: Sequence[str],
        step: int = 0,
        total_steps: int | None = None,
        cut_off: Sequence[bool] = (),
    ) -> list[Score]:
        """Parse each reply to the question with that id, run its plan, and return its reward at a step of training.

        `cut_off` says which replies a limit on tokens has ended. Those earn nothing.
        """
        lists = not isinstance(ids, str) and not isinstance(replies, str) and len(ids) == len(replies)
        require(
            lists and len(cut_off) in (0, len(ids)), "score takes a list of ids, and a list with one reply for each"
        )
        examples = list(map(self.example, ids))
        questions = [example.question for example in examples]
        episodes = list(map(self.reader.episode, questions, replies, cut_off or [False] * len(ids)))
        return self._plans.score_plans(examples, episodes, step, total_steps or self.total_steps)

    def weights(self, step: int = 0, total_steps: int | None = None) -> dict[str, float]:
        """Return each term's weight at a step of training."""
        return self._plans.reward.weights(step, total_steps or self.total_steps)

    @property
    def reward_funcs(self) -> list[RewardFunction]:
        """The reward for TRL's `GRPOTrainer`, as a function for each term."""
        return reward_functions(self.score, self.weights, self.reader.is_cut_off)

    def close(self) -> None:
        """Stop any workers."""
        self._closing.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def example(self, key: str) -> Example:
        """Return the question with this id."""
        if example := self._examples.get(str(key)):
            return example
        if shared := [name for name, example in self._examples.items() if example.id == str(key)]:
            raise InputError(f"several questions have the id {key!r}; give one of {', '.join(shared[:3])}")
        raise InputError(f"no question has the id {str(key)[:100]!r}; take the ids from dataset(split)")


def _by_id(splits: Mapping[str, Sequence[Example]]) -> dict[str, dict[str, Example]]:
    """Key each split's questions by id. Where different questions share an id, theirs are `SPLIT/POSITION/ID`."""
    questions = defaultdict(set)
    for examples in splits.values():
        for example in examples:
            questions[example.id].add((example.question, example.answers, example.plan))
    return {
        name: {e.id if len(questions[e.id]) == 1 else f"{name}/{n}/{e.id}": e for n, e in enumerate(examples, 1)}
        for name, examples in splits.items()
    }

"""The environment as other programs use it: questions by id, and rewards for a planner's replies."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self

from apex.agents import PlannerSettings
from apex.agents.plan_format import PlanFormat
from apex.core import Episode, Example, InputError, Prompt, Score
from apex.core.chat import before_stop, split_thought
from apex.core.errors import require
from apex.rl.environment import PlanEnvironment

if TYPE_CHECKING:
    from datasets import Dataset


class ReplyEnvironment:
    """A run's data, retriever, frozen executor and reward. `apex.load_environment` makes one."""

    def __init__(
        self,
        plans: PlanEnvironment,
        splits: Mapping[str, Sequence[Example]],
        planner: PlannerSettings,
        plan_format: PlanFormat,
        render: Callable[[Prompt], Any],
        total_steps: int,
        closing: ExitStack,
    ) -> None:
        """`render` turns a prompt into what a trainer takes: a list of messages, or text."""
        self._plans = plans
        self._planner = planner
        self._format = plan_format
        self._render = render
        self._total_steps = total_steps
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
        prompts = [self._render(self._planner.render(example.question)) for example in judged.values()]
        return Dataset.from_dict({"id": list(judged), "prompt": prompts})

    def score(
        self, ids: Sequence[str], replies: Sequence[str], step: int = 0, total_steps: int | None = None
    ) -> list[Score]:
        """Parse each reply to the question with that id, run its plan, and return its reward at a step of training."""
        lists = not isinstance(ids, str) and not isinstance(replies, str) and len(ids) == len(replies)
        require(lists, "score takes a list of ids, and a list with one reply for each")
        examples = list(map(self._example, ids))
        episodes = list(map(self._episode, examples, replies))
        return self._plans.score_plans(examples, episodes, step, total_steps or self._total_steps or 1)

    def close(self) -> None:
        """Stop any workers."""
        self._closing.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _example(self, key: str) -> Example:
        if example := self._examples.get(str(key)):
            return example
        if shared := [name for name, example in self._examples.items() if example.id == str(key)]:
            raise InputError(f"several questions have the id {key!r}; give one of {', '.join(shared[:3])}")
        raise InputError(f"no question has the id {str(key)[:100]!r}; take the ids from dataset(split)")

    def _episode(self, example: Example, reply: str) -> Episode:
        require(isinstance(reply, str), f"a reply must be text, and not a {type(reply).__name__}")
        thought, text = split_thought(before_stop(reply, self._planner.chat.stop)[0])
        return Episode(example.question, self._format.parse(text.strip(), example.question), thought + text.strip())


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

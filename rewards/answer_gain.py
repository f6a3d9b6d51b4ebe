"""The reward for steps whose passages make the gold answer likelier."""

from collections.abc import Sequence
from itertools import accumulate, islice, pairwise

from apex.core import Episode, Example, Need, RewardContext


class AnswerGain:
    """A term that sums each step's gain in the executor's log-likelihood of the gold answer, in nats."""

    needs = frozenset({Need.ANSWER, Need.SEARCHES, Need.EXECUTOR})

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode], context: RewardContext) -> list[float]:
        return [sum(gains) for gains in self.score_steps(examples, episodes, context)]

    def score_steps(
        self, examples: Sequence[Example], episodes: Sequence[Episode], context: RewardContext
    ) -> list[list[float]]:
        rows = []  # A question with no passage, and then with those of each further step's last search.
        for example, episode in zip(examples, episodes, strict=True):
            found = (step.rounds[-1].passages if step.rounds else () for step in episode.steps)
            rows += [(example, tuple(dict.fromkeys(passages))) for passages in accumulate(found, initial=())]
        prompts = context.executor.reading_prompts([e.question for e, _ in rows], [passages for _, passages in rows])
        logprobs = iter(context.executor.log_likelihoods(prompts, [e.answers[0] for e, _ in rows]))
        return [[after - before for before, after in pairwise(islice(logprobs, len(e.steps) + 1))] for e in episodes]

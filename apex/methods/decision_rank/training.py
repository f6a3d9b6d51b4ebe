"""DecisionRank's training: lists from gold steps, and the student that learns a generative teacher's order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

import torch
from torch import Tensor

from apex.core import Passage, Retriever, Turn
from apex.methods.decision_rank.listwise import ListFormat
from apex.methods.decision_rank.losses import on_policy_loss, ranknet_loss
from apex.models import LanguageModel, TorchEngine
from apex.training.distributed_context import DistributedContext
from apex.training.offline import OfflineSettings, OfflineTrainer
from apex.training.trajectories import GoldTask

NDCG_AT = 10


@dataclass(frozen=True)
class GoldList:
    """A gold step's query, with its retrieved passages and the ids of its evidence."""

    query: str
    passages: tuple[Passage, ...]
    """The passages, in the retriever's order."""
    evidence: frozenset[str]

    @property
    def order(self) -> list[int]:
        """The best order: the evidence first, and the rest as they stand."""
        return sorted(range(len(self.passages)), key=lambda i: self.passages[i].id not in self.evidence)

    def ndcg(self, order: Sequence[int]) -> float:
        """Return an order's nDCG@10.

        Passages past `order` keep their places. Only the first evidence counts, since any one answers the step.
        """
        order = [*order, *range(len(order), len(self.passages))][:NDCG_AT]
        ranks = [rank for rank, i in enumerate(order, 1) if self.passages[i].id in self.evidence]
        return 1 / math.log2(1 + ranks[0]) if ranks else 0.0


def gold_lists(tasks: Sequence[GoldTask], retriever: Retriever, depth: int) -> list[GoldList]:
    """Retrieve a list for each gold step that has evidence."""
    tasks = [gold for gold in tasks if gold.evidence]
    found = retriever.search([gold.task.text for gold in tasks], depth) if tasks else []
    return [
        GoldList(gold.task.text, tuple(hit.passage for hit in hits), gold.evidence)
        for gold, hits in zip(tasks, found, strict=True)
    ]


def for_training(lists: Sequence[GoldList], depth: int, moved: float, seed: int) -> list[GoldList]:
    """Keep the full lists that hold their evidence, and move it to a random place in the share `moved`.

    The retriever mostly has it first, and a model would learn to say so without reading.
    """
    random, kept = Random(seed), []
    for each in lists:
        passages = list(each.passages)
        if len(passages) == depth and each.ndcg(each.order):
            if random.random() < moved:
                evidence = passages.pop(each.order[0])
                passages.insert(random.randrange(depth), evidence)
            kept.append(replace(each, passages=tuple(passages)))
    return kept


@dataclass(frozen=True)
class Ranked:
    """A list's prompt, with the order that the teacher gave it."""

    prompt: str
    order: tuple[int, ...]


class RankTrainer(OfflineTrainer):
    """A trainer that distils the teacher's orders into the student, by RankNet and an on-policy KL term."""

    def __init__(
        self,
        model: LanguageModel,
        teacher: TorchEngine,
        train: Sequence[Ranked],
        lists: ListFormat,
        settings: OfflineSettings,
        on_policy_weight: float = 0.1,
        seed: int = 0,
        workers: DistributedContext | None = None,
    ) -> None:
        super().__init__(model, [1.0] * len(train), settings, seed, workers)
        self._teacher, self._train, self._lists = teacher, train, lists
        self._weight, self._separator = on_policy_weight, lists.separator(teacher)

    def step(self, step: int) -> dict[str, float]:
        batch, model = [self._train[i] for i in self._batch(step)], self._model
        turns, sums, depth = list(map(self._turns, batch)), torch.zeros(2, device=model.device), self._lists.depth
        for positions in self._passes([own[0] for own in turns]):
            # Log-probs of one position differ from its logits by a constant, which neither loss sees.
            scores = self._scorer(model, [turn for i in positions for turn in turns[i]]).logprobs.view(-1, depth)
            orders = torch.tensor([batch[i].order for i in positions], device=model.device).view(-1, depth)
            ranknet = ranknet_loss(scores, 1 + orders.argsort()).sum()
            on_policy = self._on_policy(scores, [batch[i].prompt for i in positions]) if self._weight else 0 * ranknet
            torch.autograd.backward((ranknet + self._weight * on_policy) / len(batch))
            sums += torch.stack([ranknet, on_policy]).detach() / len(batch)
        pairs, kl = self._workers.sum(sums).tolist()
        return {"loss": pairs + self._weight * kl, "ranknet": pairs, "on_policy": kl} | self.optimizer.apply(step)

    def _turns(self, ranked: Ranked) -> list[Turn]:
        turns = self._model.codec.turns([ranked.prompt] * self._lists.depth, self._lists.ids, 1)
        self._model.check_length(len(turns[0].prompt_ids), 1)
        return turns

    def _on_policy(self, scores: Tensor, prompts: Sequence[str]) -> Tensor:
        ordered, orders = scores.sort(descending=True)
        depth, own = self._lists.depth, orders.tolist()
        cells = [(row, t, c) for row in range(len(prompts)) for t in range(depth) for c in range(t, depth)]
        texts = [self._lists.render([*own[row][:t], own[row][c]], self._separator) for row, t, c in cells]
        replies = self._teacher.score([prompts[row] for row, _, _ in cells], texts)
        teacher = torch.zeros(len(prompts), depth, depth)
        for cell, reply in zip(cells, replies, strict=True):
            teacher[cell] = reply.turn.logprobs[cell[1]]
        return on_policy_loss(ordered, teacher.to(scores.device)).sum()

"""PRO-Step's value tree search, and the pairs of siblings that it gives. A step asks a sub-question, or answers."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from random import Random

from apex.agents.chains import Chain, advance, finish
from apex.agents.stepwise import ChainPolicy
from apex.agents.stepwise_planner import StepwisePlanner
from apex.core import Ask, Environment, State, Turn
from apex.core.errors import require
from apex.core.hashing import seed_stream
from apex.methods.pro_step.prm import ProcessRewardModel

Outcome = Callable[[str], float]
"""A function that gives the F1 of an answer to one question."""


@dataclass(frozen=True)
class TreeSettings:
    """The settings of the tree search, and of choosing pairs from its trees."""

    iterations: int
    branching: int
    samples: int
    """How many steps are sampled at a node. The first `branching` distinct ones become its children."""
    depth: int
    """The most steps on a path, its answer among them."""
    temperature: float
    exploration: float
    discount: float
    prm_weight: float
    margin: float
    """The least gap in value between the two steps of a pair."""
    min_f1: float
    """The least mean F1 below a pair's chosen step."""
    min_f1_gap: float
    """The least by which that F1 must pass the rejected step's. 0 sets no bound."""
    good_only: bool
    """Whether a step that the PRM rejects is never the chosen one."""
    solved_share: float
    """Of the questions that the greedy chain already answers, the share that get a tree. Their pairs teach little."""

    def __post_init__(self) -> None:
        for key in ("iterations", "temperature", "margin"):
            require(getattr(self, key) > 0, f"{key} must be above 0")
        for key in ("exploration", "prm_weight", "min_f1", "min_f1_gap"):
            require(getattr(self, key) >= 0, f"{key} must be 0 or more")
        require(self.branching > 1, "branching must be 2 or more, or no step has a sibling")
        require(self.samples >= self.branching, "samples must be at least branching")
        require(self.depth > 1, "depth must be 2 or more")
        require(0 <= self.solved_share <= 1, "solved_share must be from 0 to 1")
        require(0 < self.discount <= 1, "discount must be above 0 and at most 1")


@dataclass(eq=False)
class Node:
    """One step in a search tree, with what the search has learnt of it."""

    chain: Chain
    """The chain up to this step. Its `turns` are this step's alone, and its state is done if this step answered."""
    depth: int = 0
    good: bool | None = None
    """The PRM's label, if there is a PRM."""
    children: list["Node"] = field(default_factory=list)
    visits: int = 0
    total: float = 0.0
    """The sum of all that was backed up through it, which only steers the search."""
    outcomes: list[tuple[float, int]] = field(default_factory=list)
    """For each visit to an answer at or below it, that answer's F1 and depth."""

    @property
    def turns(self) -> tuple[Turn, ...]:
        """The turns in which the planner wrote this step."""
        return self.chain.turns

    @property
    def mean_f1(self) -> float:
        """The mean F1 of the answers at or below it, or 0 if there is none."""
        return sum(f1 for f1, _ in self.outcomes) / max(len(self.outcomes), 1)

    def value(self, settings: TreeSettings) -> float:
        """Return V = Q + prm_weight * r, where r is the PRM's label, and Q is 0 if no answer was reached."""
        q = sum(f1 * settings.discount**depth for f1, depth in self.outcomes) / max(len(self.outcomes), 1)
        return q + settings.prm_weight * bool(self.good)

    def walk(self) -> Iterator["Node"]:
        """Yield this node and all below it."""
        yield self
        for child in self.children:
            yield from child.walk()


def sibling_pairs(root: Node, settings: TreeSettings) -> list[tuple[Node, Node]]:
    """Return the pairs of siblings to train on, each as the chosen step and the rejected one."""
    return [
        (chosen, rejected)
        for node in root.walk()
        for chosen, rejected in permutations(node.children, 2)
        if chosen.value(settings) - rejected.value(settings) >= settings.margin
        and not (settings.good_only and chosen.good is False)
        and chosen.mean_f1 >= settings.min_f1
        and (not settings.min_f1_gap or chosen.mean_f1 - rejected.mean_f1 >= settings.min_f1_gap)
    ]


class TreeSearch:
    """A search that grows a tree for each question, in one batch. With no PRM, outcomes alone count."""

    def __init__(
        self, planner: StepwisePlanner, environment: Environment, prm: ProcessRewardModel | None, settings: TreeSettings
    ) -> None:
        self._planner, self._environment, self._prm, self._settings = planner.grouped(), environment, prm, settings

    def grow(self, questions: Sequence[str], outcomes: Sequence[Outcome], seed: int) -> list[Node]:
        """Return the root of each question's tree. A question that is passed over gets a bare root."""
        roots, seeds = [Node(Chain(State(question))) for question in questions], seed_stream(seed)
        searched = self._worth_searching(questions, outcomes, Random(seed))
        for _ in range(self._settings.iterations):
            paths = [self._select(roots[i]) for i in searched]
            self._expand([path[-1] for path in paths if not path[-1].chain.state.done], seeds)
            for path, i in zip(paths, searched, strict=True):
                for ends in [[child] for child in path[-1].children] or [[]]:
                    self._back_up(path + ends, outcomes[i])
        return roots

    def _worth_searching(self, questions: Sequence[str], outcomes: Sequence[Outcome], random: Random) -> list[int]:
        """Return the positions of the questions whose greedy chain is wrong, and of a share of the rest."""
        drawn = [random.random() < self._settings.solved_share for _ in questions]
        tried = [i for i in range(len(questions)) if not drawn[i]]
        episodes = ChainPolicy(self._planner, self._environment).plan([questions[i] for i in tried])
        solved = {i for i, episode in zip(tried, episodes, strict=True) if outcomes[i](episode.answer) == 1}
        return [i for i in range(len(questions)) if i not in solved]

    def _select(self, root: Node) -> list[Node]:
        path = [root]
        while children := path[-1].children:
            reach = self._settings.exploration * math.sqrt(math.log(path[-1].visits))
            path.append(max(children, key=lambda c: c.total / c.visits + reach / math.sqrt(c.visits)))
        return path

    def _back_up(self, path: Sequence[Node], outcome: Outcome) -> None:
        leaf, answer = path[-1], path[-1].chain.state.answer
        f1 = 0.0 if answer is None else outcome(answer)
        for node in path:
            node.visits += 1
            node.total += (bool(leaf.good) if answer is None else f1) * self._settings.discount**leaf.depth
            node.outcomes += [] if answer is None else [(f1, leaf.depth)]

    def _expand(self, leaves: Sequence[Node], seeds: Iterator[int]) -> None:
        steps = [(leaf, step) for leaf, own in zip(leaves, self._draw(leaves, seeds), strict=True) for step in own]
        chains = advance([step for _, step in steps], lambda moved: [(c, False) for c in moved], self._environment)
        ending = [i for i, chain in enumerate(chains) if chain.end]
        for i, episode in zip(ending, finish([chains[i] for i in ending], self._environment), strict=True):
            chains[i] = replace(chains[i], state=replace(chains[i].state, answer=episode.answer))
        labels = [v.good for v, _ in self._prm.review([c.state for c in chains])] if self._prm else [None] * len(steps)
        for (leaf, _), chain, good in zip(steps, chains, labels, strict=True):
            leaf.children.append(Node(chain, leaf.depth + 1, good))

    def _draw(self, leaves: Sequence[Node], seeds: Iterator[int]) -> list[list[tuple[Chain, Ask | None]]]:
        """Sample distinct steps for each leaf, as the policy would: it decides whether to stop, and if not, asks."""
        settings, planner = self._settings, self._planner
        last = min(settings.depth - 1, planner.settings.max_steps)
        owners = [i for i, leaf in enumerate(leaves) if leaf.depth < last for _ in range(settings.samples)]
        tries = [(replace(leaves[i].chain, turns=()), False) for i in owners]
        begun = [k for k, (chain, _) in enumerate(tries) if chain.asked]
        stops = planner.draw_stops([tries[k][0] for k in begun], seeds, settings.temperature)
        for k, judged in zip(begun, stops, strict=True):
            tries[k] = judged
        going = [chain for chain, stop in tries if not stop]
        asked = iter(planner.propose(going, seeds, settings.temperature, repeats=None))
        distinct: list[dict[Ask | None, Chain]] = [{} for _ in leaves]
        for i, (chain, stop) in zip(owners, tries, strict=True):
            chain, ask = (chain, None) if stop else next(asked)
            if stop or ask:  # An empty or cut-off reply would pass for a stop, and DPO might be taught it.
                distinct[i].setdefault(ask, chain)
        return [
            [(chain, ask) for ask, chain in own.items()][: settings.branching] or [(leaf.chain, None)]
            for leaf, own in zip(leaves, distinct, strict=True)
        ]

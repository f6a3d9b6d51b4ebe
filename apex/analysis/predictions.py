"""Converts episodes to lines of a predictions or rollouts file, and back. A prediction holds all a report needs."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from apex.core import Cost, Episode, Example, Passage, Plan, Round, StepResult, exact_match, token_f1
from apex.core.evidence import found_supports, support_recall
from apex.rl.environment import PlanEnvironment
from apex.rl.records import Rollout

Prediction = dict[str, Any]
FIELDS = frozenset({"id", "question", "kind", "group", "gold", "gold_plan", "answer", "plan", "steps", "cost"})
"""The keys that every prediction has."""


def answer_scores(example: Example, answer: str) -> dict[str, float]:
    """Return the exact match and F1 of an answer."""
    gold, rule = example.answers, example.scoring
    return {"em": exact_match(answer, gold, rule), "f1": token_f1(answer, gold, rule)}


def is_lucky(example: Example, episode: Episode) -> bool:
    """Whether the answer is right although one of the question's supporting passages was never retrieved."""
    is_right = exact_match(episode.answer, example.answers, example.scoring)
    return bool(is_right) and support_recall(example, episode) < 1


def missing_passages(example: Example, episode: Episode) -> list[dict[str, str]]:
    """Return the question's supporting passages that the episode never retrieved, as JSON data."""
    found = found_supports(example, episode.passages)
    return [asdict(passage) for passage, seen in zip(example.supports, found, strict=True) if not seen]


def episode_record(episode: Episode, texts: bool = True) -> dict[str, Any]:
    """Return an episode as JSON data. Without `texts`, a passage is only its id and title."""

    def shown(passage: Passage) -> dict[str, str]:
        return asdict(passage) if texts else {"id": passage.id, "title": passage.title}

    def searched(round_: Round) -> dict[str, Any]:
        return {"query": round_.query, "passages": list(map(shown, round_.passages))}

    steps = [
        {"question": s.text, "answer": s.answer, "rounds": list(map(searched, s.rounds))}
        | {key: value for key in ("failed", "reused") if (value := getattr(s, key))}
        for s in episode.steps
    ]
    plan = list(episode.plan.steps) if episode.plan else []
    unparsed = {} if episode.plan else {"invalid_plan": episode.text}
    own = {"own_passages": list(map(shown, episode.own_passages))} if episode.own_passages else {}
    return {"answer": episode.answer, "plan": plan, **unparsed, "steps": steps, **own, "cost": asdict(episode.cost)}


def prediction(example: Example, episode: Episode, executed: bool = True) -> Prediction:
    """Return a line of a predictions file: the question, its gold labels, the episode and, if it ran, its scores."""
    seen = {passage.id for passage in episode.passages}  # A whole page may stand for a support, in many chunks.
    gold = {
        **_gold(example),
        "gold_step_answers": [step.answer for step in example.steps],
        "supports": sorted(
            {passage for ids in example.support_ids for passage in (ids & seen if len(ids) > 1 else ids)}
        ),
    }
    head = {"id": example.id, "question": example.question, "kind": example.kind}
    scores = answer_scores(example, episode.answer) if executed and example.answers else {}
    return head | gold | episode_record(episode) | scores


def rollout_record(rollout: Rollout, advantage: float | Sequence[float]) -> dict[str, Any]:
    """Return a line of a rollouts file. Where advantages differ by token, it says which step each token writes."""
    example = rollout.example
    line = {"id": example.id, "question": example.question} | _gold(example)
    line |= episode_record(rollout.episode, texts=False)
    line |= {"reward": rollout.score.total, "terms": rollout.score.terms, "advantage": advantage}
    if isinstance(advantage, Sequence):
        line |= {"step_rewards": rollout.step_rewards(), "token_steps": rollout.token_steps()}
    return line


def _gold(example: Example) -> dict[str, Any]:
    return {"gold": list(example.answers), "gold_plan": list(example.plan.steps) if example.plan else []}


def with_rewards(
    examples: Sequence[Example], lines: Sequence[Prediction], environment: PlanEnvironment
) -> Iterator[Prediction]:
    """Yield the lines with the reward of each episode and step added, under the reward weights of step 0."""
    episodes = [replace(_episode(line), plan_only="em" not in line) for line in lines]
    rollouts = environment.rollouts(examples, episodes)
    for line, rollout, steps in zip(lines, rollouts, environment.score_steps(examples, episodes), strict=True):
        yield line | {"reward": rollout.score.total, "terms": rollout.score.terms, "step_rewards": steps}


def read_steps(line: Prediction) -> tuple[StepResult, ...]:
    """Return the step results that a prediction records."""

    def rounds(step: dict[str, Any]) -> tuple[Round, ...]:
        return tuple(Round(r["query"], tuple(Passage(**p) for p in r["passages"])) for r in step["rounds"])

    numbered = enumerate(line["steps"], 1)
    return tuple(StepResult(k, s["question"], s["answer"], rounds(s), "failed" in s) for k, s in numbered)


def _episode(line: Prediction) -> Episode:
    plan, steps = Plan(line["plan"]) if line["plan"] else None, read_steps(line)
    text = line.get("invalid_plan", "\n".join(line["plan"]))
    own = tuple(Passage(**passage) for passage in line.get("own_passages", ()))
    return Episode(line["question"], plan, text, (), steps, line["answer"], Cost(**line["cost"]), own)

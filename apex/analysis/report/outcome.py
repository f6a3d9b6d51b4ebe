"""The sentences at the top of a report: whether planning and RL helped, and how sure that is."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from apex.analysis.comparison import against
from apex.analysis.finished_run import Arms, FinishedRun
from apex.analysis.tables import label, percent
from apex.analysis.takeaway import one_model_note
from apex.analysis.trouble import MOST_TIED

_BASELINES = {"single_shot": "a single search", "warm_start": "the warm start"}


def of_run(run: FinishedRun, results: Mapping[str, Any]) -> Iterator[str]:
    """Yield a paragraph for each eval set, and one on what the intervals take in."""
    for name, found in results["sets"].items():
        own = found["rows"][run.method]
        if not (metric := _metric(own)):
            yield f"On {name}, there are no gold labels to score {run.method} by."
            continue
        sentences = [f"On {name}, {run.method} scores {percent(own[metric])} {label(metric)}."]
        for row in _baselines(run):
            if row == "warm_start" and row in found["rows"] and results.get("planner_unchanged"):
                sentences.append(one_model_note(run.method))
            elif metric in (gap := found["differences"].get(f"{run.method} - {row}", {})):
                sentences.append(_verdict(_subject(row, [run]), gap[metric], gap[f"{metric}_ci"], _BASELINES[row]))
        yield " ".join(sentences if sentences[1:] else [*sentences, "This run has no baseline to compare that with."])
    yield "The intervals take in the choice of questions, and not the seed. Another seed may disagree."


def of_comparison(arms: Arms, comparison: Mapping[str, Any]) -> Iterator[str]:
    """Yield, for each eval set, a paragraph on the arms' order and one on each arm's gains over its baselines."""
    for name, found in comparison["sets"].items():
        if not (metric := _metric(*(found["rows"][arm] for arm in arms))):
            continue
        yield _order(name, arms, found, metric)
        gaps = {d["pair"]: d for row in _BASELINES for d in against(arms, name, row) if d["metric"] == metric}
        for arm, runs in arms.items():
            rows = [row for row in _baselines(runs[0]) if row != "warm_start" or not _learnt_nothing(runs)]
            gains = {row: gaps[f"{arm} - {row}"] for row in rows if f"{arm} - {row}" in gaps}
            if said := [_verdict(_subject(r, runs), d["difference"], d["ci"], _BASELINES[r]) for r, d in gains.items()]:
                yield f"Under {arm}: {' '.join(said)}"
    if seeds := min(map(len, arms.values()), default=0):
        caution = "" if seeds > 2 else " With so few seeds, another may disagree."
        yield f"The intervals take in the choice of questions, and {seeds} seed{'s' * (seeds > 1)} an arm.{caution}"


def _order(name: str, arms: Arms, found: Mapping[str, Any], metric: str) -> str:
    """Say how the arms stand on an eval set. One is named highest only if it learnt, and beats each beyond noise."""
    scores = {arm: found["rows"][arm][metric] for arm in arms}
    best = max(scores, key=scores.__getitem__)
    highest = f"{percent(scores[best])} {label(metric)}"
    pairs = [d for d in found["differences"] if d["family"] == "between arms" and d["metric"] == metric]
    clear = {d["pair"]: d["difference"] for d in pairs if d["differs"]}
    idle = {arm: why for arm, runs in arms.items() if (why := _learnt_nothing(runs) or _learnt_little(runs))}
    beats_all = all(clear.keys() & {f"{best} - {arm}", f"{arm} - {best}"} for arm in arms if arm != best)
    if len(arms) == 1:
        sentences = [f"On {name}, {best} scores {highest}."]
    elif beats_all and best not in idle:
        sentences = [f"On {name}, {best} scores highest, with {highest}."]
    else:
        lowest = percent(min(scores.values()))
        sentences = [f"On {name}, the arms score {f'from {lowest} to ' * (lowest != percent(scores[best]))}{highest}."]
    if listed := "; ".join(f"{pair} is {percent(gap, '+')}" for pair, gap in clear.items()):
        sentences.append(f"These differences are beyond noise: {listed}.")
    elif pairs:
        sentences.append("No arm can be told from another.")
    return " ".join([*sentences, *(f"Under {arm}, {why}." for arm, why in idle.items())])


def _learnt_nothing(runs: Sequence[FinishedRun]) -> str:
    """Say why an arm's score owes nothing to its training, if that is so."""
    if _tied_share(runs) == 1:
        return "every group was tied, so the reward taught nothing"
    is_unchanged = all(run.planner_unchanged and run.rl_steps for run in runs)
    return "RL kept the weights of step 0, so the score is the warm start's" if is_unchanged else ""


def _learnt_little(runs: Sequence[FinishedRun]) -> str:
    share = _tied_share(runs)
    return f"{share:.0%} of the groups were tied, so the reward taught little" if share > MOST_TIED else ""


def _tied_share(runs: Sequence[FinishedRun]) -> float:
    return fmean([line["tied_groups"] for run in runs for line in run.rl_steps] or [0.0])


def of_unfinished(run: FinishedRun, stages: Mapping[str, Any]) -> Iterator[str]:
    """Yield a paragraph on how far a run has got."""
    stage = next((name for name, entry in stages.items() if not entry["done"]), None)
    steps = [line["step"] for line in run.metrics if line["stage"] == stage]
    where = f" It has reached {f'step {steps[-1]} of ' if steps else ''}the stage {stage}." if stage else ""
    yield f"This run is not finished, so it has no scores yet.{where}"
    yield "To see more of it, run apex report again, and reload this page."


def _baselines(run: FinishedRun) -> list[str]:
    """Return the rows that differ from the run's own by planning, and by the planner's training."""
    plans = run.method not in ("single_shot", "closed_book")
    return ["single_shot"] * plans + ["warm_start"] * (plans and run.method != "gold_plan")


def _metric(*rows: Mapping[str, Any]) -> str:
    return next((metric for metric in ("f1", "plan_f1") if all(metric in row for row in rows)), "")


def _subject(baseline: str, runs: Sequence[FinishedRun]) -> str:
    return "planning" if baseline == "single_shot" else "RL" if "rl" in runs[0].planner_stages else "further training"


def _verdict(subject: str, gap: float, interval: Sequence[float] | None, baseline: str) -> str:
    size = f"{percent(abs(gap))} points {'below' if gap < 0 else 'above'} {baseline}"
    if not interval:
        return f"Whether {subject} helped cannot be told: it is {size}, on too few questions for an interval."
    low, high = interval
    size += f" (95% interval {percent(low, '+')} to {percent(high, '+')})"
    if low > 0 or high < 0:
        return f"{subject[0].upper()}{subject[1:]} {'helped' if low > 0 else 'hurt'}: it is {size}."
    return f"Whether {subject} helped cannot be told: it is {size}."

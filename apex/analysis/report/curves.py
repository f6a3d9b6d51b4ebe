"""The figures of training. Each point says how many questions or tokens it rests on."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from apex.analysis.finished_run import Arms, FinishedRun, alike, reward_formula
from apex.analysis.report.figure import INK, Plot, Series, axis, colour, line, trace
from apex.analysis.report.reward import meaning, val_note
from apex.analysis.tables import label
from apex.analysis.trouble import Line, contributions, fixed_rewards, reward_terms, scored_share

_CURVES = (
    (
        "rl",
        "val_f1",
        "RL: answer F1 on val, %",
        "Greedy plans, answered as in evaluation. It is the same measure under any reward.",
    ),
    ("rl", "format_rate", "RL: valid plans, %", ""),
    ("rl", "tied_groups", "RL: tied groups, %", "A group whose plans all earn the same teaches nothing."),
    ("rl", "entropy", "RL: entropy per token", "Near 0, the samples of a question are all alike."),
    ("rl", "kl", "RL: KL from the warm start", ""),
    ("more_sft", "loss", "More SFT: loss", ""),
    ("warm_start", "loss", "Warm start: loss", ""),
    ("warm_start", "val_score", "Warm start: token accuracy on val, %", ""),
    ("executor", "loss", "Executor, on steps: loss", ""),
    ("composer", "loss", "Executor, on final answers: loss", ""),
    ("controller", "reward", "Search controller: reward", ""),
)
_BOOKKEEPING = ("stage", "step", "seconds", "tokens", "learning_rate", "grad_norm", "skipped_updates")
"""Every other metric of a stage that `_CURVES` does not list gets a curve."""
_MOST_POINTS = 1000
Reading = Callable[[FinishedRun, Line], tuple[float, str] | None]
"""Gives a step's value with the words for its sample size, or None if the step has no such value."""
Curve = dict[int, list[tuple[float, str]]]
"""Each seed's reading, by step."""


def training(arms: Arms) -> list[Plot]:
    """Plot the reward and its terms, and then each stage's metrics. Two formulas never share an axis.

    Where the arms' rewards differ, the measures that they share come first.
    """
    logged = dict.fromkeys(
        (line["stage"], key)
        for runs in arms.values()
        for run in runs
        for line in run.metrics
        for key in line
        if key != "kl" or line[key]
    )
    known = {stage for stage, *_ in _CURVES}
    others = [(s, k, f"{label(s)}: {label(k)}", "") for s, k in logged if s not in known and k not in _BOOKKEEPING]
    metrics = {
        (stage, key): _panel(arms, arms, stage, partial(_metric, key, 100 if title.endswith("%") else 1), title, note)
        for stage, key, title, note in (*_CURVES, *others)
        if (stage, key) in logged
    }
    trained = {arm: runs for arm, runs in arms.items() if any(run.rl_steps for run in runs)}
    formulas = alike(trained, reward_formula)
    rewards = [plot for members in formulas for plot in _rewards(arms, members, _suffix(members, formulas))]
    terms = list(_terms(arms, trained))
    if len(formulas) < 2:
        return list(filter(None, [*rewards, *(plot for plot, _ in terms), *metrics.values()]))
    all_have_f1 = all(_curve(runs, "rl", partial(_metric, "val_f1", 1)) for runs in trained.values())
    shared = [metrics.pop(("rl", "val_f1"))] if all_have_f1 else []
    shared += [plot for plot, is_shared in terms if is_shared]
    shared += [metrics.pop(("rl", key), None) for key in ("format_rate", "tied_groups")]
    rest = [plot for plot, is_shared in terms if not is_shared]
    return list(filter(None, [*shared, *rewards, *rest, *metrics.values()]))


def _suffix(members: Arms, sets: Sequence[Arms]) -> str:
    return f", {' and '.join(members)}" if len(sets) > 1 else ""


def _rewards(arms: Arms, members: Arms, suffix: str) -> Iterator[Plot | None]:
    """Plot the reward of some arms that share its formula: at fixed weights, on val, and as it was trained on."""
    fixed = {arm: list(map(_with_fixed_rewards, runs)) for arm, runs in members.items()}
    note = "Each term keeps its first weight. Every step draws other questions, so read the trend and not one point."
    yield _panel(arms, fixed, "rl", partial(_metric, "reward", 1), f"RL: reward at fixed weights{suffix}", note)
    arm, runs = next(iter(members.items()))
    whose = f" ({arm}, seed {runs[0].seed})" if len(arms) > 1 or runs[1:] else ""
    kept = "" if runs[0].kept_step is None else f"The weights of step {runs[0].kept_step} were kept{whose}. "
    note = kept + val_note(runs[0], whose)
    yield _panel(arms, members, "rl", partial(_metric, "val_score", 1), f"RL: reward on val{suffix}", note)
    for arm, runs in members.items():
        yield _parts(f", {arm}" if len(arms) > 1 else "", runs)


def _terms(arms: Arms, trained: Arms) -> Iterator[tuple[Plot | None, bool]]:
    """Plot each term, apart for arms that define it differently, and say whether all the arms with RL share it."""
    names = {arm: reward_terms(next(line for run in runs for line in run.rl_steps)) for arm, runs in trained.items()}
    for term in dict.fromkeys(term for terms in names.values() for term in terms):
        sets = alike({arm: trained[arm] for arm in trained if term in names[arm]}, partial(_node, term))
        for members in sets:
            suffix, is_shared = _suffix(members, sets), len(members) == len(trained)
            runs = [run for seeds in members.values() for run in seeds]
            coverage = _coverage([line for run in runs for line in run.rl_steps], term)
            note = f"{meaning(runs[0].terms.get(term))} {coverage}"
            yield _panel(arms, members, "rl", partial(_term, term), f"Reward term: {term}{suffix}", note), is_shared
            if term == "answer":
                read = partial(_metric, "val_reward/answer", 1)
                yield _panel(arms, members, "rl", read, f"RL: the answer term on val{suffix}", ""), is_shared


def _node(term: str, run: FinishedRun) -> object:
    return run.terms[term].node if term in run.terms else None


def _parts(suffix: str, runs: Sequence[FinishedRun]) -> Plot:
    """Plot the reward that RL trained on, over bars of what each term added to it. One tip has all of a step."""
    total = _curve(runs, "rl", partial(_metric, "reward", 1))
    tips = dict(zip(total, _tips("total", total), strict=True))
    series: list[Series] = []
    for term in dict.fromkeys(term for run in runs for step in run.rl_steps for term in reward_terms(step)):
        curve, ink = _curve(runs, "rl", partial(_part, term)), colour(len(series))
        for step, readings in curve.items():
            tips[step] += f"\n{term}: {_mean(readings):.3g} ({readings[0][1]})"
        bars = trace(list(curve), list(map(_mean, curve.values())), type="bar", marker={"color": ink, "opacity": 0.75})
        series.append(Series(term, ink, [bars]))
    series.append(line("total", INK, _values(total), ()))
    style = {"mode": "markers", "marker": {"opacity": 0, "color": INK}}
    series.append(Series("", INK, [trace(list(total), list(map(_mean, total.values())), list(tips.values()), **style)]))
    note = (
        "The bars add up to the total. Where a term's weight is annealed away, the total falls though no plan is worse."
    )
    layout = {"barmode": "relative", "hovermode": "x", "xaxis": axis("step")}
    return Plot(f"RL: reward as trained on{suffix}", series, layout, note)


def _mean(readings: Sequence[tuple[float, str]]) -> float:
    return fmean(value for value, _ in readings)


def _values(curve: Curve) -> dict[int, list[float]]:
    return {step: [value for value, _ in readings] for step, readings in curve.items()}


def _panel(arms: Arms, shown: Arms, stage: str, read: Reading, title: str, note: str) -> Plot | None:
    """Plot a curve for each of the arms that are shown. An arm has the same colour in every plot."""
    curves = {arm: curve for arm, runs in shown.items() if (curve := _curve(runs, stage, read))}
    if not curves:
        return None
    first = next(iter(curves.values()))
    if len(curves) == len(arms) and all(curve == first for curve in curves.values()):
        series = [_line("all arms" if len(arms) > 1 else "", colour(0), first)]
    else:
        series = [_line(arm, colour(list(arms).index(arm)), curve) for arm, curve in curves.items()]
    ticks = {"tickvals": list(first)} if len(first) < 8 else {}
    return Plot(title, series, {"xaxis": axis("step", **ticks)}, note)


def _curve(runs: Sequence[FinishedRun], stage: str, read: Reading) -> Curve:
    curve = defaultdict(list)
    for run in runs:
        for metrics in run.metrics:
            if metrics["stage"] == stage and (found := read(run, metrics)):
                curve[metrics["step"]].append(found)
    return dict(sorted(curve.items())[:: 1 + len(curve) // _MOST_POINTS])


def _line(name: str, ink: str, curve: Curve) -> Series:
    return line(name, ink, _values(curve), _tips(name, curve))


def _tips(name: str, curve: Curve) -> list[str]:
    tips = []
    for step, readings in curve.items():
        values, sizes = zip(*readings, strict=True)
        size = f"{len(readings)} seeds, from {min(values):.3g} to {max(values):.3g}; the first has " * (
            len(readings) > 1
        )
        tips.append(
            f"{name}{', ' * bool(name)}step {step}: {fmean(values):.3g}" + f" ({size}{sizes[0]})" * bool(sizes[0])
        )
    return tips


def _metric(key: str, scale: float, run: FinishedRun, metrics: Line) -> tuple[float, str] | None:
    if metrics.get(key) is None:
        return None
    if key.startswith("val_"):
        return scale * metrics[key], f"val, which has {run.val_size} questions"
    size = (
        f"{metrics['groups']} questions"
        if "groups" in metrics
        else f"{metrics['tokens']} tokens"
        if "tokens" in metrics
        else ""
    )
    return scale * metrics[key], size


def _with_fixed_rewards(run: FinishedRun) -> FinishedRun:
    """Return the run with only its steps of RL, each with its reward at fixed weights."""
    steps = run.rl_steps
    return replace(
        run, metrics=[{**metrics, "reward": r} for metrics, r in zip(steps, fixed_rewards(steps), strict=True)]
    )


def _term(term: str, run: FinishedRun, metrics: Line) -> tuple[float, str] | None:
    return None if metrics.get(f"reward/{term}") is None else (metrics[f"reward/{term}"], _scored(metrics, term))


def _part(term: str, run: FinishedRun, metrics: Line) -> tuple[float, str] | None:
    if f"weight/{term}" not in metrics:
        return None
    is_partial = scored_share(metrics, term) < 1
    size = _scored(metrics, term) if is_partial else f"weight {metrics[f'weight/{term}']:.2g}"
    return contributions(metrics)[term], size


def _scored(metrics: Line, term: str) -> str:
    count = (
        f"{scored_share(metrics, term) * metrics['groups']:.0f} of {metrics['groups']} questions"
        if "groups" in metrics
        else ""
    )
    return ", ".join(filter(None, (count, f"weight {metrics[f'weight/{term}']:.2g}")))


def _coverage(lines: Sequence[Line], term: str) -> str:
    """Say so if a term scores only some of a step's questions."""
    steps = [metrics for metrics in lines if metrics.get(f"reward/{term}") is not None and "groups" in metrics]
    if all(scored_share(metrics, term) == 1 for metrics in steps):
        return "The curve is its mean, before its weight."
    counts = [round(scored_share(metrics, term) * metrics["groups"]) for metrics in steps]
    some = f"{min(counts)} to {max(counts)}" if min(counts) < max(counts) else str(counts[0])
    return f"A point is its mean, before its weight, over only {some} of a step's {steps[0]['groups']} questions."

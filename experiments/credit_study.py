"""Keep the seeds of the credit study, and draw its plot.

  python experiments/credit_study.py RESULTS [COMPARISON ...]

Each comparison has one share of failing searches, and is pooled into RESULTS/failures-PERCENT, as by pool_seeds.py.
RESULTS then gets credit.png and inversions.md, for all the seeds there.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from matplotlib.figure import Figure

import pool_seeds
from apex.analysis import exports
from apex.analysis.comparison import Arms, FinishedRun
from apex.analysis.tables import Table, percent
from apex.config.targets import factory
from apex.core import InputError, Plan
from apex.core.errors import require
from apex.core.names import NAME
from apex.core.plan import REFERENCE, fill, question_key
from apex.io.storage import read_jsonl, write_text
from apex.runs.folder import RunFolder
from apex.runs.sweeps.comparison import ComparisonFolder

_WINDOW = 5
"""Steps of RL to a point of the lower plots."""
_ROUNDING = 1e-3


def meaning(steps: Sequence[str]) -> list[str]:
    """Equal for plans that differ only in the order of their steps."""
    spelled: dict[int, str] = {}
    for number, step in enumerate(steps, 1):
        spelled[number] = f"({fill(question_key(step), spelled)})"
    return sorted(spelled.values())


def _wording(step: str) -> str:
    return question_key(REFERENCE.sub("{}", NAME.sub("{}", step)))


class GoldPlans:
    """Tells right plans from wrong ones, with no reward's help. The world's gold plans word each relation one way."""

    def __init__(self, plans: Mapping[str, Plan]) -> None:
        self._plans, self._wordings = plans, {_wording(step) for plan in plans.values() for step in plan.steps}

    def kind(self, question: str, steps: Sequence[str]) -> Literal["gold", "wrong", "unsure"]:
        """A plan with the right graph and a wording of its own may be right."""
        gold = self._plans[question]
        if meaning(steps) == meaning(gold.steps):
            return "gold"
        known = self._wordings.issuperset(map(_wording, steps))
        return "wrong" if known or Plan(tuple(steps)).shape != gold.shape else "unsure"


def inversions(rollouts: Sequence[Mapping[str, Any]], gold: GoldPlans, size: int) -> Counter[str]:
    """Within groups: over `pairs` of a gold plan and a wrong one, and over `twins`, which are two gold plans."""
    counts = Counter(pairs=0, inverted=0, level=0, twins=0, parted=0)
    for start in range(0, len(rollouts), size):
        sides: dict[str, list[float]] = defaultdict(list)
        for line in rollouts[start : start + size]:
            sides[gold.kind(line["id"], line["plan"])].append(line["advantage"])
        for better, worse in product(sides["gold"], sides["wrong"]):
            counts.update(pairs=1, inverted=int(better < worse), level=int(better == worse))
        for first, second in combinations(sides["gold"], 2):
            counts.update(twins=1, parted=int(abs(first - second) > _ROUNDING))
    return counts


def with_inversions(folder: RunFolder, run: FinishedRun) -> FinishedRun:
    config = folder.config()
    gold = GoldPlans({example.id: example.plan for example in factory("data", config["data"])().load().train})

    def counted(step: int) -> Counter[str]:
        return inversions(read_jsonl(folder.rollouts / f"step-{step:06d}.jsonl"), gold, config["rl"]["samples"])

    lines = [line for line in run.metrics if line["stage"] == "rl"]
    return replace(run, metrics=[{**line, **(counted(line["step"]) if line["step"] else {})} for line in lines])


def _share(runs: Sequence[FinishedRun], key: str, first: int = 1, last: int | None = None) -> float | None:
    lines = [line for run in runs for line in run.metrics if first <= line["step"] <= (last or line["step"])]
    pairs = sum(line["twins" if key == "parted" else "pairs"] for line in lines)
    return sum(line[key] for line in lines) / pairs if pairs else None


def table(studies: Mapping[int, Arms]) -> Table:
    rows: list[tuple[str, ...]] = [
        (
            f"{failures}%",
            arm,
            str(sum(line.get("pairs", 0) for run in runs for line in run.metrics)),
            percent(_share(runs, "inverted")),
            " ".join(percent(_share([run], "inverted")) for run in runs),
            percent(_share(runs, "level")),
            percent(_share(runs, "parted")),
        )
        for failures, arms in studies.items()
        for arm, runs in arms.items()
    ]
    header = ("failing searches", "credit", "pairs", "lower, %", "by seed", "the same, %", "two gold plans differ, %")
    return Table("The gold plan's advantage, against that of a wrong plan in its group", header, rows)


def draw(studies: Mapping[int, Arms], path: Path) -> None:
    """Thick lines are over all seeds, and thin ones are single seeds."""
    figure = Figure((4.4 * len(studies) + 0.4, 6), layout="constrained")
    panels = figure.subplots(2, len(studies), sharex=True, sharey="row", squeeze=False).T
    for (top, bottom), (failures, arms) in zip(panels, studies.items(), strict=True):
        last = max(line["step"] for runs in arms.values() for run in runs for line in run.metrics)
        for number, (arm, runs) in enumerate(arms.items()):
            for own in [*([run] for run in runs), runs]:
                style: dict[str, Any] = {"lw": 2, "label": arm} if own is runs else {"lw": 0.6, "alpha": 0.5}
                scores = defaultdict(list)
                for line in (line for run in own for line in run.metrics if "val_reward/answer" in line):
                    scores[line["step"]].append(100 * line["val_reward/answer"])
                top.plot(list(scores), list(map(fmean, scores.values())), color=f"C{number}", **style)
                ends = range(_WINDOW, last + 1, _WINDOW)
                shares = {end: _share(own, "inverted", end - _WINDOW + 1, end) for end in ends}
                known = {end: 100 * share for end, share in shares.items() if share is not None}
                bottom.plot(list(known), list(known.values()), color=f"C{number}", **style)
        top.set(title=f"{failures}% of searches fail")
        bottom.set(xlabel="step of RL", xticks=range(0, last + 1, _WINDOW))
    panels[0][0].set(ylabel="answer F1 on val")
    panels[0][1].set(ylabel="pairs in which the better plan\nhas the lower advantage, %")
    panels[0][1].set_ylim(bottom=0)
    panels[0][0].legend(frameon=False)
    figure.savefig(path, dpi=110, metadata={"Software": None})


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("comparisons", nargs="*", type=Path, metavar="COMPARISON")
    options = parser.parse_args(arguments)
    try:
        for comparison in map(ComparisonFolder, options.comparisons):
            runs = [RunFolder(path) for paths in comparison.members().values() for path in paths]
            shares = {run.config()["retriever"].get("failures", 0) for run in runs}
            require(len(shares) == 1, f"{comparison.path}: needs finished runs, all with one retriever.failures")
            pool_seeds.keep(comparison, options.results / f"failures-{round(100 * shares.pop())}", with_inversions)
        folders = {int(path.name.removeprefix("failures-")): path for path in options.results.glob("failures-*")}
        require(folders, f"{options.results}: has no seed yet; give the `out` of an `apex compare` too")
        for folder in folders.values():
            pool_seeds.write_tables(folder)
        studies = {failures: pool_seeds.pooled(folders[failures]) for failures in sorted(folders)}
        write_text(options.results / "inversions.md", exports.markdown([table(studies)]))
        draw(studies, options.results / "credit.png")
    except InputError as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()

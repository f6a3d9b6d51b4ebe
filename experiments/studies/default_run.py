"""Train the default run under several seeds, each on a world of its own, and print a table of what each learnt.

python -m experiments.studies.default_run RUNS_FOLDER [KEY=VALUE ...] [--seeds 0 1 2 3 4]

It resumes. The worlds are `data.seed` 10 and up, which no setting was chosen on.
"""

import argparse
from pathlib import Path

from pandas import DataFrame

import apex

_FIRST_WORLD = 10
_QUICK = ("runtime=inline", "evaluation.blame=false", "evaluation.rewards=false", "executor.check_steps=0")
"""These leave out what only the report shows."""
_ROWS = ["single_shot", "warm_start", "planner", "gold_plan"]


def measure(run: apex.TrainedRun) -> dict[str, float]:
    """Return one run's line of the table. All but the tokens are in percent."""
    rows, lines = run.results().set_index("row"), run.predictions()
    f1 = rows.f1 * 100
    comparisons = lines[(lines.row == "gold_plan") & lines.kind.str.startswith("compare")]
    single_hops = lines[(lines.row == "planner") & (lines.kind == "single_hop")]
    return {row: f1[row] for row in _ROWS} | {
        "gain of RL": f1.planner - f1.warm_start,
        "share of gold_plan": 100 * f1.planner / f1.gold_plan,
        "comparisons, gold plans": 100 * comparisons.f1.mean(),
        "single hops left whole": 100 * (single_hops.plan.map(len) == 1).mean(),
        "tokens, single_shot": rows.tokens.single_shot,
        "tokens, planner": rows.tokens.planner,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    options = parser.parse_args()
    found = {}
    for seed in options.seeds:
        own = [*_QUICK, f"seed={seed}", f"data.seed={_FIRST_WORLD + seed}", *options.overrides]
        found[str(seed)] = measure(apex.train(*own, out=options.runs / f"s{seed}"))
    table = DataFrame(found).T.rename_axis("seed")
    table.loc["mean"] = table.mean()
    print(table.to_markdown(floatfmt=".1f"))

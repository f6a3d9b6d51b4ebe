"""Compare reward schemes, and separate credit with joint credit, over equal episodes from a weak start.

python -m experiments.studies.reward_schemes --data MIX_FOLDER
"""

from pathlib import Path

import pandas as pd

from experiments.studies.ablation import SETS
from experiments.studies.harness import Arms, Results, Setting, run_study, table

SCHEMES = ("outcome", "apex", "globalrag", "default")
JOINT = ("default",)
_METRICS = {"answer F1": "f1", "plan F1": "plan_f1", "recall at 5": "recall_at_5"}
_QUESTIONS, _SAMPLES = 12, 6
_COMMON = (
    *("experiment=real_cpu", "retriever=bm25", "executor=t5", "algorithm=grpo", "data.max_eval=250", "val.per_file=60"),
    *("planner.sft.share=0.007", "planner.sft.epochs=10", "planner.sft.decay=true"),
    *("planner.sft.validations_per_epoch=0", "executor.sft.share=0.25", "executor.question_passages=0"),
    *("rl.steps=48", f"rl.questions={_QUESTIONS}", f"rl.samples={_SAMPLES}", "rl.min_entropy=0.15"),
    *("rl.optimizer.learning_rate=3e-4", "rl.validate_every=12", "rl.validate_answers=true"),
)
"""flan-t5-small at both levels, with a planner that has been taught 16 plans."""


def arms(setting: Setting) -> Arms:
    """Under joint credit the one model reads as well, and a higher rate would make it forget how."""
    files = setting.files(["2wiki_train.jsonl", "musique_train.jsonl"], [f"{name}.jsonl" for name in SETS.values()])
    joint = ["credit=joint", "method=joint", "evaluation.rows.planner=null", "rl.optimizer.learning_rate=1e-4"]
    separate = {name: [*_COMMON, *files, f"reward={name}"] for name in SCHEMES}
    return separate | {f"joint_{name}": [*separate[name], *joint] for name in JOINT}


def curves(results: Results) -> pd.DataFrame:
    """Return the F1 on val of each arm and seed, by episodes and by the minutes that training's own steps took."""
    parts = []
    for run in results.runs.itertuples():
        curve = pd.DataFrame(**run.curve)
        steps = curve[curve.val_f1.isna()].seconds
        seconds = curve.seconds.where(curve.val_f1.isna(), steps.mean()).where(curve.step > 0, 0)  # Less validation.
        own = curve.assign(episodes=curve.step * _QUESTIONS * _SAMPLES, minutes=seconds.cumsum() / 60)
        parts.append(own.dropna(subset="val_f1").assign(arm=run.arm, seed=run.seed, f1=lambda c: 100 * c.val_f1))
    return pd.concat(parts)[["arm", "seed", "episodes", "minutes", "f1"]]


def plot(points: pd.DataFrame, path: Path) -> None:
    """Draw each arm's mean over seeds, in a band from its lowest seed to its highest."""
    from matplotlib.figure import Figure

    figure = Figure((8, 3.2), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    for arm, own in points.groupby("arm"):
        means, scheme = own.groupby("episodes", as_index=False), str(arm).removeprefix("joint_")
        mean, colour = means[["minutes", "f1"]].mean(), f"C{SCHEMES.index(scheme)}"
        for ax, x in zip(axes, ("episodes", "minutes"), strict=True):
            name, dashes = (scheme, "-") if scheme == arm else (f"{scheme}, joint credit", "--")
            ax.plot(mean[x], mean.f1, dashes, color=colour, label=name, marker=".")
            ax.fill_between(mean[x], means.f1.min().f1, means.f1.max().f1, color=colour, alpha=0.1, linewidth=0)
    axes[0].set(xlabel="episodes", ylabel="answer F1 on val, %")
    axes[1].set(xlabel="minutes of RL on one core")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=130)


def tables(results: Results, folder: Path) -> str:
    """Return each arm's F1, and its leads as means of the two sets. The curves go to `curves.png`."""
    points, both = curves(results), list(SETS.values())
    plot(points, folder / "curves.png")
    last = points[points.episodes == points.episodes.max()].groupby("arm")[["f1", "minutes"]].mean()
    rows = {name: f"{name}.planner" for name in SCHEMES} | {f"joint_{n}": f"joint_{n}.joint" for n in JOINT}
    scores = {
        row: {name: results.interval(key, f"default.{row}") for name, key in SETS.items()}
        for row in ("single_shot", "warm_start", "gold_plan")
    } | {
        arm: {name: results.interval(key, row) for name, key in SETS.items()}
        | {"F1 on val": f"{last.f1[arm]:.1f}", "minutes of RL": f"{last.minutes[arm]:.0f}"}
        for arm, row in rows.items()
        if arm in last.index
    }
    pairs = [*((name, "outcome") for name in SCHEMES[1:]), ("default", "apex"), ("default", "globalrag")]
    pairs += [(name, f"joint_{name}") for name in JOINT]
    compared = {f"{arm} less its start": (row, f"{arm}.warm_start") for arm, row in rows.items()}
    compared |= {f"{a} less {b}": (rows[a], rows[b]) for a, b in pairs}
    leads = {
        title: {name: results.interval(both, *pair, metric=metric) for name, metric in _METRICS.items()}
        for title, pair in compared.items()
    }
    return f"{table(scores)}\n\n{table(leads)}"


if __name__ == "__main__":
    run_study("reward_schemes", __doc__, arms, tables)

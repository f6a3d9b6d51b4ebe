"""Train `experiment=mix_cpu` beside two controls of equal time, and print what each scores on every dev set.

  python -m experiments.studies.mix RESULTS_FOLDER [--data MIX_FOLDER --runs RUNS_FOLDER] [--seeds 0 1 2] [--arms ...]

It resumes. A seed's arms share its warm start and its executor. Each arm's scores are kept per question in the results
folder, with none of the data's text, and the tables are of all that is kept there. Without `--data` it trains nothing.
"""

import argparse
from pathlib import Path
from random import Random

import pandas as pd
from transformers.utils import logging as transformers_logging

import apex
from apex.analysis.paired import estimate
from apex.config.compose import compose
from apex.core.progress import log_to_stderr
from apex.io.storage import read_jsonl, write_jsonl
from apex.runs import pipeline
from apex.runs.folder import RunFolder
from apex.runs.sharing import SharedStages
from envs.datasets.layouts.musique import musique_row
from experiments.studies.single_hops import single_hops

SETS = ["musique", "2wiki", "hotpotqa", "nq"]
FIRST_STEPS = "first_steps"
QUESTIONS = 300
"""The most that are drawn from each dev set."""
_STAR = Path(__file__).absolute().parents[2] / "examples" / "method" / "star.py"
ARMS = {
    "planner": [],
    # So many steps draw every question, so this control sees every gold plan again.
    "more_sft": ["algorithm=more_sft", "rl.steps=324", "rl.balance_groups=false", "planner_stage.epochs=2"],
    "own_samples": [
        f"+star={{_target_:'{_STAR}:SelfTraining',samples:4,temperature:0.8,min_f1:1.0}}",
        "+star.sft={epochs:2,share:0.075,batch_size:8,decay:true,optimizer:{learning_rate:2.0e-4}}",
    ],
}
"""The overrides of each arm. The controls' sizes make their stage take as long as RL's."""
_STAGES = {"planner": "rl", "more_sft": "more_sft", "own_samples": "star"}
_BASELINES = ["single_shot", "warm_start", "gold_plan"]


def data_overrides(data: Path, samples: Path) -> list[str]:
    """Draw the dev questions into `samples`, and return the overrides that name all the files."""
    rows = {name: read_jsonl(data / f"{name}_dev.jsonl") for name in SETS}
    rows[FIRST_STEPS] = list(map(musique_row, single_hops(str(data / "musique_dev.jsonl"), first_only=True)))
    for name, own in rows.items():
        write_jsonl(samples / f"{name}.jsonl", Random(0).sample(own, min(len(own), QUESTIONS)))
    train = [*(data / f"{name}_train.jsonl" for name in SETS), data / "musique_train_plans.jsonl"]
    files = {"train": train, "eval": [samples / f"{name}.jsonl" for name in rows]}
    listed = [f"data.{key}=[{','.join(map(str, paths))}]" for key, paths in files.items()]
    return ["experiment=mix_cpu", *listed, f"data.corpus={data / 'corpus.jsonl.gz'}"]


def scores(run: apex.TrainedRun, arm: str, seed: int) -> pd.DataFrame:
    """Return a line for each row and question. The baselines are kept with the first arm alone."""
    lines = run.predictions()
    lines = lines[lines.row.isin(["planner", *(_BASELINES if arm == "planner" else ())])]
    return lines[["set", "group"]].assign(
        row=lines.row.replace("planner", arm),
        seed=seed,
        question=lines.groupby(["set", "row"]).cumcount(),
        f1=(100 * lines.f1).round(2),
        tokens=lines.cost.map(lambda cost: cost["tokens"]),
        steps=lines.plan.map(lambda plan: len(plan or ())),
        seconds=lines.row.map({"planner": RunFolder(run.path).manifest()["stages"][_STAGES[arm]]["seconds"]}),
    )


def interval(lines: pd.DataFrame, sets: list[str], row: str, less: str = "") -> str:
    """Return a row's F1, or its lead over another, as a mean over the sets with its 95% interval."""
    table = lines[lines.set.isin(sets)].pivot(index=["set", "question", "group"], columns=["row", "seed"], values="f1")
    table = table.dropna(axis="columns")
    if not {row, less or row} <= {*table.columns.get_level_values("row")}:
        return ""
    values = (table[row] - table[less]).dropna(axis="columns") if less else table[row]
    weights = len(values) / len(sets) / values.groupby("set").transform("size")
    found = estimate(values.mul(weights, axis="index").T, pd.factorize(values.index.droplevel("question"))[0].tolist())
    assert found
    return "{:{sign}.1f} [{:{sign}.1f}, {:{sign}.1f}]".format(found.mean, *found.interval(), sign="+" if less else "")


def tables(lines: pd.DataFrame) -> str:
    """Return the scores with their tokens, and the planner's lead over each other row."""
    rows = [row for row in ("single_shot", "warm_start", *ARMS, "gold_plan") if row in {*lines.row}]
    names, tokens = [*SETS, FIRST_STEPS], lines.groupby(["row", "set"]).tokens.mean()

    def scored(row: str, name: str) -> str:
        return f"{interval(lines, [name], row)}, {tokens[row, name]:.0f} tokens" if (row, name) in tokens else ""

    own = pd.DataFrame({name: {row: scored(row, name) for row in rows} for name in names})
    own["seeds"] = lines.groupby("row").seed.nunique()
    own["minutes after the warm start"] = lines.groupby("row").seconds.mean().div(60).map("{:.0f}".format)
    own = own.replace("nan", "")
    columns = {name: [name] for name in names} | {"mean of the four sets": SETS}
    leads = {
        name: {f"planner less {row}": interval(lines, sets, "planner", row) for row in rows if row != "planner"}
        for name, sets in columns.items()
    }
    return f"{own.to_markdown()}\n\n{pd.DataFrame(leads).to_markdown()}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--runs", type=Path, default=Path("runs/mix_study"))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    options = parser.parse_args()
    transformers_logging.disable_progress_bar()
    log_to_stderr()
    options.results.mkdir(parents=True, exist_ok=True)
    for seed in options.seeds if options.data else ():
        common = [*data_overrides(options.data.absolute(), options.runs.absolute() / "dev"), f"seed={seed}"]
        for arm in options.arms:
            values = compose([*common, *ARMS[arm], f"out={options.runs / f'{arm}-{seed}'}"])
            folder = pipeline.train(values, SharedStages(options.runs / "shared"))
            scores(apex.load(folder.path), arm, seed).to_csv(options.results / f"{arm}-{seed}.csv.xz", index=False)
    print(tables(pd.concat(map(pd.read_csv, sorted(options.results.glob("*.csv.xz"))))))

"""Train `experiment=apex_cpu`, and beside it SFT on the same plans for the same time, and print the paper's ablation.

python -m experiments.studies.ablation --data MIX_FOLDER
"""

from pathlib import Path

from experiments.studies.harness import Arms, Results, Setting, run_study, table

SETS = {"2Wiki": "2wiki_dev", "MuSiQue": "musique_dev"}
_ROWS = {
    "no planning": "rl.no_planning",
    "a prompted planner": "rl.prompted_planner",
    "with the planner's RL": "rl.planner_rl",
    "and the executor's SFT": "rl.planner",
    "no planning, with the executor's SFT": "rl.single_shot",
    "the planner's SFT in place of its RL": "sft.planner",
}
_LEADS = {
    "RL over the prompted planner": ("rl.planner_rl", "rl.prompted_planner"),
    "the trained planner over one search, untrained executor": ("rl.planner_rl", "rl.no_planning"),
    "the trained planner over one search, trained executor": ("rl.planner", "rl.single_shot"),
    "the executor's SFT": ("rl.planner", "rl.planner_rl"),
    "RL over SFT on the same plans": ("rl.planner_rl", "sft.planner"),
}


def arms(setting: Setting) -> Arms:
    """The control is only answered with the untrained executor, and its epochs make it take as long as RL.

    Nothing is trained in the rows `no_planning` and `prompted_planner`, so the first seed stands for all.
    """
    files = setting.files(["2wiki_train.jsonl", "musique_train.jsonl"], [f"{name}.jsonl" for name in SETS.values()])
    common = ["experiment=apex_cpu", *files, "data.max_eval=250"]
    untrained = [f"evaluation.rows.{row}=null" for row in ("no_planning", "prompted_planner")]
    control = ["algorithm=more_sft", "planner_stage.epochs=6", "executor.sft.epochs=0", *untrained]
    control += [f"evaluation.rows.{row}=null" for row in ("single_shot", "planner_rl")]
    return {"rl": [*common, *(untrained if setting.seed else ())], "sft": [*common, *control]}


def tables(results: Results, folder: Path) -> str:
    """Return each row's F1 with its tokens, the differences, and the times."""
    scores = {
        title: {name: results.interval(key, row) for name, key in SETS.items()}
        | {"tokens": f"{results.mean(row, 'tokens'):.0f}"}
        for title, row in _ROWS.items()
    }
    leads = {
        title: {name: results.interval(key, *pair) for name, key in SETS.items()} for title, pair in _LEADS.items()
    }
    times = {
        "the whole run": {"minutes, by cores": results.minutes("rl")},
        "RL": {"minutes, by cores": results.minutes("rl", "rl")},
        "SFT in its place": {"minutes, by cores": results.minutes("sft", "more_sft")},
    }
    return "\n\n".join(map(table, (scores, leads, times)))


if __name__ == "__main__":
    run_study("ablation", __doc__, arms, tables)

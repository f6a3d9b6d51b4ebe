"""Train `experiment=mix_cpu` on four data sets, and score it on their dev sets and on HippoRAG's 2Wiki benchmark.

python -m experiments.studies.mix --data MIX_FOLDER

The benchmark's `2wiki_dev.jsonl` and `2wiki_corpus.jsonl` are in the folder `hipporag`, beside MIX_FOLDER.
"""

from pathlib import Path

from apex.config.overrides import quote
from apex.core.groups import step_keys
from apex.io.storage import read_jsonl, write_jsonl
from envs.datasets import Files
from envs.datasets.layouts.musique import musique_row
from experiments.studies.harness import Arms, Results, Setting, run_study, table
from experiments.studies.single_hops import single_hops

_NAMES = {"MuSiQue": "musique", "2Wiki": "2wiki", "HotpotQA": "hotpotqa", "NQ": "nq"}
_SETS = {title: f"{name}_dev" for title, name in _NAMES.items()} | {"first steps": "first_steps"}
_SMALLER = "google/flan-t5-base"


def arms(setting: Setting) -> Arms:
    """NQ's questions have a style of their own, so MuSiQue's first steps are asked as single-hop questions too."""
    train = [*(f"{name}_train.jsonl" for name in _NAMES.values()), "musique_train_plans.jsonl"]
    first_steps, unseen = setting.runs / "first_steps.jsonl", setting.runs / "unseen.jsonl"
    write_jsonl(first_steps, map(musique_row, single_hops(str(setting.data / "musique_dev.jsonl"), first_only=True)))
    benchmark = setting.data.parent / "hipporag"
    whole = benchmark / "2wiki_dev.jsonl"
    seen = {key for name in train for e in Files().read(str(setting.data / name)).examples for key in step_keys(e)}
    pairs = zip(read_jsonl(whole), Files().read(str(whole)).examples, strict=True)
    write_jsonl(unseen, (row for row, example in pairs if seen.isdisjoint(step_keys(example))))
    dev: list[str | Path] = [*(f"{name}_dev.jsonl" for name in _NAMES.values()), first_steps]
    run, corpus = setting.run("mix"), quote(str(benchmark / "2wiki_corpus.jsonl"))
    on_it = [f"run={run}", f"data.corpus={corpus}", f"data.eval=[{quote(str(whole))},{quote(str(unseen))}]"]
    unasked = [f"evaluation.rows.{row}=null" for row in ("single_shot", "warm_start", "gold_plan")]
    return {
        "mix": ["experiment=mix_cpu", *setting.files(train, dev), "data.max_eval=300", *unasked],
        "benchmark": on_it,
        "one_search": [f"run={run}", "method=single_shot"],
        "benchmark_one_search": [*on_it, "method=single_shot"],
        "benchmark_smaller": [*on_it, f"executor.model={_SMALLER}"],
    }


def tables(results: Results, folder: Path) -> str:
    """Return the F1 and the tokens on the dev sets, and the scores on the benchmark."""
    ours, single = "mix.planner", "one_search.single_shot"
    dev = {
        title: {
            column: f"{results.interval(name, row)}, {results.mean(row, 'tokens', [name]):.0f} tokens"
            for column, name in _SETS.items()
        }
        for title, row in {"one search": single, "mix_cpu": ours}.items()
    } | {"the difference": {column: results.interval(name, ours, single) for column, name in _SETS.items()}}
    rows = {
        "one search": ("2wiki_dev", "benchmark_one_search.single_shot"),
        "mix_cpu": ("2wiki_dev", "benchmark.planner"),
        "mix_cpu, on the questions that share no step with training": ("unseen", "benchmark.planner"),
        f"its planner with {_SMALLER}, untrained": ("2wiki_dev", "benchmark_smaller.planner"),
    }
    sizes = results.scores.groupby(["set", "name"]).size()
    published = {
        title: {"questions": sizes[name, row], "tokens": f"{results.mean(row, 'tokens', [name]):.0f}"}
        | {metric: results.interval(name, row, metric=metric) for metric in ("em", "f1", "recall_at_2", "recall_at_5")}
        for title, (name, row) in rows.items()
        if (name, row) in sizes
    }
    return f"{table(dev)}\n\n{table(published)}"


if __name__ == "__main__":
    run_study("mix", __doc__, arms, tables, seeds=[0])

"""Train and evaluate every method, and write the table of them all.

  python experiments/all_methods.py RUNS_FOLDER [KEY=VALUE ...] [--musique DATA_FOLDER] [--only NAME ...]

It resumes. Each recipe's scores are kept in the results folder as it ends, and table.md is written for all that are
there, so recipes may be run apart. Those that had other data get a table of their own. DATA_FOLDER holds train.jsonl,
dev.jsonl, and train_plans.jsonl, which has no paragraphs. With --only, a NAME is world/RECIPE or musique/RECIPE, and
may have a *.
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from apex.analysis import exports
from apex.analysis.tables import Table, estimate_text, percent
from apex.config.compose import Values, compose
from apex.config.overrides import quote
from apex.core import InputError
from apex.core.errors import require
from apex.core.progress import log_to_stderr
from apex.io.storage import read_versioned, write_json, write_text
from apex.runs import folder
from apex.runs.sweeps.grid import Cell
from apex.runs.sweeps.sweep import Sweep

FORMAT = 1
HERE = Path(__file__).parent
_COMMON = ("runtime=inline", "runtime.keep_checkpoints=1", "evaluation.blame=false", "evaluation.rewards=false")
_PLANNED = ("data=planned_world", "planner.sft.share=0.1", "executor.sft.share=0.08")
"""Our planner gets the world of the other methods' recipes, in which every question has a gold plan."""
_DATA_ROLES = ("train", "val", "eval", "corpus")
_NOT_TRAINING = ("index", "baselines", "evaluate", "report", "executor_check", "prm_check", "ranker_check")


@dataclass(frozen=True)
class Recipe:
    title: str
    experiment: str = ""
    more: str = ""

    def overrides(self, data: str) -> list[str]:
        name = self.experiment if data == "world" else f"musique_{self.experiment or 'table'}"
        return [*([f"experiment={name}"] if name else _PLANNED), *self.more.split()]


RECIPES = {
    "planner": Recipe("our planner"),
    "replan": Recipe("our planner, replanning", more="method=replan"),
    "stepwise": Recipe("stepwise planner, by GRPO", "stepwise"),
    "joint_outcome": Recipe("joint RL, Search-R1's reward", "joint", "reward=outcome"),
    "joint_globalrag": Recipe("joint RL, GlobalRAG's reward", "joint", "reward=globalrag"),
    "pro_step": Recipe("PRO-Step", "pro_step"),
    "pro_step_no_prm": Recipe("PRO-Step, without the PRM", "pro_step", "prm=null"),
    "corag": Recipe("CoRAG", "corag"),
    "deft": Recipe("DeFT-RAG", "deft"),
    "decision_rank": Recipe("DecisionRank", "decision_rank"),
}
DATA = {"world": "The generated world", "musique": "MuSiQue"}


def keep(run: folder.RunFolder, path: Path) -> None:
    """Its results, with what they took, and with no path."""
    manifest, results = run.manifest(), read_versioned(run.results, folder.FORMAT)
    results["inputs"] = [entry | {"name": Path(entry["name"]).name} for entry in results["inputs"]]
    stages = {name: {key: entry[key] for key in ("seconds", "summary")} for name, entry in manifest["stages"].items()}
    config = run.config()
    setting = {"threads": manifest["hardware"]["threads"], "precision": config["runtime"]["precision"]}
    setting["passages"] = config["executor"]["passages"]
    write_json(path, {"format": FORMAT, **setting, "stages": stages, "results": results})


def tables(results: Path) -> Iterator[Table]:
    scores = ("EM", "F1", "F1 less its warm start's", "lucky")
    header = ("method", *scores, "tokens", "training, min", "gold plans in the warm start", "passages a search")
    for data, title in DATA.items():
        for kept in _by_inputs(results / data):
            rows = [row for name, found in kept.items() for row in _rows(name, found)]
            lacking = "; ".join(RECIPES[name].title for name in RECIPES if name not in kept)
            questions = next(iter(kept.values()))["results"]["sets"]["eval"]["n"]
            settings = {
                f"{found['threads']} thread(s) with runtime.precision={found['precision']}" for found in kept.values()
            }
            note = f"Trained on {' or '.join(sorted(settings))}." + (f" Not run: {lacking}." if lacking else "")
            yield Table(f"{title}: {questions} questions", header, rows, note)


def _by_inputs(results: Path) -> list[dict[str, Any]]:
    """The kept recipes, by name. Those that had other data go apart, since their scores cannot be compared."""
    groups: dict[frozenset[tuple[str, str]], dict[str, Any]] = {}
    for name in RECIPES:
        if (path := results / f"{name}.json").exists():
            kept = read_versioned(path, FORMAT)
            inputs = {(e["role"], e["sha256"]) for e in kept["results"]["inputs"] if e["role"] in _DATA_ROLES}
            groups.setdefault(frozenset(inputs), {})[name] = kept
    return list(groups.values())


def _rows(name: str, kept: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    found, method = kept["results"]["sets"]["eval"], kept["results"]["method"]
    seconds = {stage: entry["seconds"] for stage, entry in kept["stages"].items() if stage not in _NOT_TRAINING}

    def row(title: str, key: str, stages: Sequence[str]) -> tuple[str, ...]:
        own, gain = found["rows"][key], found["differences"].get(f"{key} - warm_start", {})
        scores = estimate_text(own, "em"), estimate_text(own, "f1"), estimate_text(gain, "f1", "+")
        minutes = sum(seconds[stage] for stage in stages) / 60
        warm = kept["stages"]["warm_start"]["summary"]
        plans = str(warm.get("planner", warm)["questions"]) if "warm_start" in stages else "-"
        costs = f"{own['tokens']:.0f}", f"{minutes:.0f}"
        return title, *scores, percent(own.get("lucky")), *costs, plans, str(kept["passages"])

    if name == "planner":
        yield row("one retrieval", "single_shot", ["executor"])
        yield row("gold plans", "gold_plan", ["executor"])
    yield row(RECIPES[name].title, method, list(seconds))


def chosen(options: argparse.Namespace) -> Iterator[tuple[str, dict[str, Values]]]:
    for data in DATA if options.musique else ["world"]:
        files = [quote(str(options.musique / f"{n}.jsonl")) for n in ("train", "train_plans", "dev") if options.musique]
        given = [] if data == "world" else [f"data.train=[{files[0]},{files[1]}]", f"data.eval={files[2]}"]
        names = [name for name in RECIPES if any(fnmatch(f"{data}/{name}", wanted) for wanted in options.only)]
        lines = {name: [*RECIPES[name].overrides(data), *_COMMON, *given, *options.overrides] for name in names}
        if lines:
            yield data, {name: compose(line, HERE / "studies" / "conf") for name, line in lines.items()}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path, metavar="RUNS_FOLDER")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="for every recipe")
    parser.add_argument("--musique", type=Path, metavar="DATA_FOLDER", help="without it, only the world is run")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="NAME", help=f"recipes: {', '.join(RECIPES)}")
    parser.add_argument(
        "--results",
        type=Path,
        default=HERE / "results" / "all_methods",
        metavar="DIR",
        help="where scores and table.md are written (the repository's own)",
    )
    parser.add_argument("--jobs", type=int, default=2, metavar="N", help="runs at once, which split the cores (2)")
    options, failed = parser.parse_intermixed_args(arguments), list[str]()
    log_to_stderr()
    try:
        require(options.jobs > 0, "--jobs must be above 0")
        runs, wanted = options.runs.expanduser().absolute(), dict(chosen(options))
        require(wanted, "--only names no recipe; give such as world/pro_step, and --musique for musique/*")
        for data, recipes in wanted.items():
            sweep = Sweep([Cell(name, name, values) for name, values in recipes.items()], runs / data)
            for name in sweep.finishing(options.jobs, runs / "shared"):
                keep(folder.RunFolder(runs / data / name), options.results / data / f"{name}.json")
                write_text(options.results / "table.md", exports.markdown(list(tables(options.results))))
            failed += [f"{data}/{name}" for name in sweep.failures]
        print(exports.markdown(list(tables(options.results))))
        require(not failed, f"these failed, for the reasons above: {', '.join(failed)}")
    except InputError as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()

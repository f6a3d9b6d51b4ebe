"""PRO-Step's stages: search a tree of steps for each question, and train the planner by DPO on pairs of siblings."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from apex.core import Example, Turn, strict_f1
from apex.core.errors import require
from apex.io.storage import read_jsonl, remove, write_jsonl
from apex.methods.pro_step.prm_stages import trained_prm
from apex.methods.pro_step.tree_search import Node, TreeSearch, TreeSettings, sibling_pairs
from apex.runs.stages import ModelStage, Run, held_out_questions, resumable_batches, train_model
from apex.training import DpoSettings, DpoTrainer, Preference

log = logging.getLogger(__name__)
_BATCH = 128
_PAIRS = "pairs.jsonl"


@dataclass(frozen=True, kw_only=True)
class TreeSampling(TreeSettings):
    """The `tree` section: a stage that grows a tree for each held-out question, and keeps pairs of its steps."""

    questions: PositiveInt

    name = "tree"
    reads = ("tree", "prm", "planner_engine", "environment", "seed", "warm_start", "executor", "controller")
    before = ("rl", "dpo")

    def check(self, run: Run) -> None:
        stops = run.config.stepwise and "stop" in run.config.stepwise.lessons
        require(stops, "PRO-Step needs a stepwise planner that can stop; add stop to stepwise.lessons")
        clash = f"credit={run.config.credit.name} is trained by RL, and PRO-Step is not; drop one of them"
        require(not run.config.credit.gold_answers, clash)
        needed = "PRO-Step needs training questions with answers, and their evidence in the corpus"
        require(held_out_questions(run), needed)

    def outputs(self, run: Run) -> list[Path]:
        return [run.folder.path / _PAIRS]

    def run(self, run: Run) -> dict[str, Any]:
        prm = trained_prm(run) if "prm" in run.stages else None

        def searched(start: int, batch: Sequence[Example]) -> Iterator[object]:
            # A new environment remembers nothing, so a resumed stage grows the same trees.
            search = TreeSearch(run.resources.stepwise_planner("warm_start"), run.resources.environment(), prm, self)
            outcomes = [partial(_f1, example) for example in batch]
            roots = search.grow([e.question for e in batch], outcomes, run.seed(self.name, start))
            return map(partial(_line, self), batch, roots)

        folder, counted = run.folder.checkpoints(self.name), ("pairs", "gave pairs")
        lines, paired = resumable_batches(folder, self.name, held_out_questions(run), _BATCH, searched, counted)
        write_jsonl(run.folder.path / _PAIRS, lines)
        remove(folder)
        trees = sum(bool(line["steps"]) for line in lines)
        totals = {"steps": sum(line["steps"] for line in lines), "pairs": sum(len(line["pairs"]) for line in lines)}
        return {"questions": len(lines), "trees": trees, "questions_with_pairs": paired} | totals


@dataclass(frozen=True, kw_only=True)
class StepDpo(DpoSettings, ModelStage):
    """The `dpo` section: a stage that trains the planner on the trees' pairs, in the place of RL."""

    name = "dpo"
    role = "planner"
    reads = ("dpo", "tree", "seed", "warm_start")
    replaces = ("rl",)

    def run(self, run: Run) -> dict[str, Any]:
        start = str(run.resources.trained("warm_start"))
        pairs = [
            Preference(_turns(pair["chosen"]), _turns(pair["rejected"]), example.weight)
            for example, line in zip(held_out_questions(run), read_jsonl(run.folder.path / _PAIRS), strict=True)
            for pair in line["pairs"]
        ]
        if not pairs:
            log.warning("dpo: the trees gave no pair, so the planner is kept as it is; raise tree.temperature")
        trainer = partial(DpoTrainer, train=pairs, settings=self) if pairs and self.epochs else None
        return {"pairs": len(pairs)} | train_model(run, self.name, start, self.role, self.tuning, trainer)


def _f1(example: Example, answer: str) -> float:
    return strict_f1(answer, example.answers, example.scoring)


def _line(settings: TreeSettings, example: Example, root: Node) -> dict[str, Any]:
    def side(node: Node) -> dict[str, Any]:
        state = node.chain.state
        step, answer = (None, state.answer) if state.done else (state.steps[-1].text, state.steps[-1].answer)
        scores = {"value": node.value(settings), "good": node.good, "f1": node.mean_f1}
        return {"step": step, "answer": answer} | scores | {"turns": [[t.prompt_ids, t.ids] for t in node.turns]}

    pairs = [
        {
            "after": [[step.text, step.answer] for step in chosen.chain.state.steps[: chosen.depth - 1]],
            "chosen": side(chosen),
            "rejected": side(rejected),
        }
        for chosen, rejected in sibling_pairs(root, settings)
    ]
    return {"id": example.id, "question": example.question, "steps": len(list(root.walk())) - 1, "pairs": pairs}


def _turns(side: dict[str, Any]) -> tuple[Turn, ...]:
    return tuple(Turn("planner", tuple(prompt), tuple(ids)) for prompt, ids in side["turns"])

"""PRO-Step's stages: search a tree of steps for each question, and train the planner by DPO on pairs of siblings."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from apex.core import Example, Turn, strict_f1
from apex.core.errors import require
from apex.core.hashing import derive_seed
from apex.core.storage import read_jsonl, remove, write_jsonl
from apex.runs.batches import kept_batches
from apex.runs.pipeline import Run
from apex.runs.schema import TreeConfig
from apex.runs.stages.stepwise import unseen_questions
from apex.runs.tuning import fit_once
from apex.training import DpoTrainer, Preference
from apex.training.tree_search import Node, TreeSearch, sibling_pairs

log = logging.getLogger(__name__)
_BATCH = 128


class TreeSampling:
    name = "tree"
    reads = ("tree", "prm", "planner_engine", "environment", "seed", "warm_start", "executor", "controller")

    def applies(self, run: Run) -> bool:
        return run.config.tree is not None

    def check(self, run: Run) -> None:
        stops = run.config.stepwise and "stop" in run.config.stepwise.lessons
        require(stops, "PRO-Step needs a stepwise planner that can stop; add stop to stepwise.lessons")
        require(not run.config.chains, "tree is PRO-Step's, and chains is CoRAG's; drop one of them")
        credit = run.config.credit
        plain = not (credit.joint or credit.gold_answers)
        require(plain, f"credit={credit.name} is trained by RL, and PRO-Step is not; drop one of them")
        require(
            unseen_questions(run), "PRO-Step needs training questions with answers, and their evidence in the corpus"
        )

    def outputs(self, run: Run) -> list[Path]:
        return [run.folder.pairs]

    def run(self, run: Run) -> dict[str, Any]:
        settings, prm = _settings(run), run.parts.trained_prm() if run.config.prm else None

        def searched(start: int, batch: Sequence[Example]) -> Iterator[object]:
            # A new environment remembers nothing, so a resumed stage grows the same trees.
            search = TreeSearch(run.parts.trained_stepper("warm_start"), run.parts.environment(), prm, settings)
            outcomes = [partial(_f1, example) for example in batch]
            roots = search.grow([e.question for e in batch], outcomes, derive_seed(run.config.seed, self.name, start))
            return map(partial(_line, settings), batch, roots)

        folder = run.folder.checkpoints(self.name)
        lines, paired = kept_batches(
            folder, self.name, unseen_questions(run), _BATCH, searched, ("pairs", "gave pairs")
        )
        write_jsonl(run.folder.pairs, lines)
        remove(folder)
        trees = sum(bool(line["steps"]) for line in lines)
        totals = {"steps": sum(line["steps"] for line in lines), "pairs": sum(len(line["pairs"]) for line in lines)}
        return {"questions": len(lines), "trees": trees, "questions_with_pairs": paired} | totals


class StepDpo:
    name = "dpo"
    reads = ("dpo", "tree", "seed", "warm_start")

    def check(self, run: Run) -> None:
        require(run.config.dpo and run.config.tree, "planner_stage is PRO-Step's; use experiment=pro_step")

    def outputs(self, run: Run) -> list[Path]:
        return [run.folder.model("planner")]

    def run(self, run: Run) -> dict[str, Any]:
        settings, start = run.config.dpo, str(run.parts.trained("warm_start"))
        assert settings
        pairs = [
            Preference(_turns(pair["chosen"]), _turns(pair["rejected"]), example.weight)
            for example, line in zip(unseen_questions(run), read_jsonl(run.folder.pairs), strict=True)
            for pair in line["pairs"]
        ]
        if not pairs:
            log.warning("dpo: the trees gave no pair, so the planner is kept as it is; raise tree.temperature")
        trainer = partial(DpoTrainer, train=pairs, settings=settings) if pairs and settings.epochs else None
        return {"pairs": len(pairs)} | fit_once(run, self.name, start, "planner", settings.tuning, trainer)


def _settings(run: Run) -> TreeConfig:
    assert run.config.tree
    return run.config.tree


def _f1(example: Example, answer: str) -> float:
    return strict_f1(answer, example.answers, example.scoring)


def _line(settings: TreeConfig, example: Example, root: Node) -> dict[str, Any]:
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

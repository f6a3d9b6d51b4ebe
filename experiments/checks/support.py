"""Measure how often `ask` calls an answer unsupported: with the gold passages in the corpus, and with them removed."""

import argparse
import json
import random
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import apex
from apex.config.overrides import quote
from apex.core import Episode, Example, exact_match
from apex.io.corpus import StoredCorpus
from envs.datasets import Files
from experiments.benchmarks.harness import hardware
from experiments.benchmarks.harness.options import positive, run


def measure(options: argparse.Namespace) -> dict[str, Any]:
    sets = {Path(file).stem: _sample(file, options.questions) for file in options.files}
    gold = {passage.text for examples in sets.values() for example in examples for passage in example.supports}
    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(folder, "without_gold.jsonl")
        kept = (passage for passage in StoredCorpus(options.run / "corpus") if passage.text not in gold)
        corpus.write_text("".join(json.dumps(asdict(passage)) + "\n" for passage in kept), encoding="utf-8")
        with apex.load(options.run) as whole, apex.load(options.run, f"data.corpus={quote(str(corpus))}") as lacking:
            counts = {}
            for name, examples in sets.items():
                questions = [example.question for example in examples]
                counts[name] = _counts(examples, whole.ask(questions), lacking.ask(questions))
    return {"sets": counts, "hardware": hardware.describe("cpu")}


def _sample(file: str, size: int) -> list[Example]:
    examples = [example for example in Files().read(file).examples if example.supports and example.answers]
    return random.Random(0).sample(examples, min(size, len(examples)))


def _counts(examples: Sequence[Example], whole: Sequence[Episode], lacking: Sequence[Episode]) -> dict[str, list[int]]:
    """Return, for each kind of answer, how many were called unsupported and how many there are."""
    is_right = [exact_match(got.answer, e.answers, e.scoring) for e, got in zip(examples, whole, strict=True)]
    kinds = {
        "gold passages removed": lacking,
        "right answers": [episode for episode, right in zip(whole, is_right, strict=True) if right],
        "other answers": [episode for episode, right in zip(whole, is_right, strict=True) if not right],
    }
    return {kind: [sum(not each.supported for each in episodes), len(episodes)] for kind, episodes in kinds.items()}


def show(result: dict[str, Any]) -> str:
    return "\n".join(
        f"{name}, {kind}: {unsupported} of {total} are called unsupported"
        for name, counts in result["sets"].items()
        for kind, (unsupported, total) in counts.items()
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, metavar="RUN", help="a run whose corpus has the questions' passages")
    parser.add_argument("files", nargs="+", metavar="FILE", help="questions with their supporting passages")
    parser.add_argument("--questions", type=positive, default=100, help="drawn from each file (100)")
    run(parser, measure, show)

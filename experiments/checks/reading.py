"""Counts the gold answers that a reader loses to the cutting of passages, and to letters that its tokenizer lacks."""

import argparse
import time
from collections.abc import Sequence
from typing import Any

from apex.agents.prompts import render_passages
from apex.core import Passage
from apex.core.errors import require
from apex.core.evidence import mentions
from apex.models.text import TextCodec
from apex.training.trajectories import gold_facts
from envs.datasets import Files
from experiments.benchmarks.harness import hardware
from experiments.benchmarks.harness.options import positive, run


def measure(options: argparse.Namespace) -> dict[str, Any]:
    codec = TextCodec.load(options.model)
    files = {file: _measure_file(file, codec, options.tokens) for file in options.files}
    return {"files": files, "hardware": hardware.describe("cpu")}


def _measure_file(file: str, codec: TextCodec, tokens: int) -> dict[str, Any]:
    examples = [example for example in Files().read(file).examples if example.steps]
    steps = [
        (example.id, fact, step.evidence[0])
        for example in examples
        for fact, step in zip(gold_facts(example), example.steps, strict=True)
        if step.evidence and mentions(step.evidence[0], fact.answer)
    ]
    require(steps, f"{file}: no step has a passage that holds its answer; give a file with gold plans and passages")
    whole = [f"{passage.title}: {passage.text}" for _, _, passage in steps]
    started = time.process_time()
    heads = codec.clip(whole, tokens)
    between = time.process_time()
    shown = render_passages([[p] for _, _, p in steps], codec, tokens, [fact.question for _, fact, _ in steps])
    ended = time.process_time()

    def losing(texts: Sequence[str]) -> int:
        pairs = zip(steps, texts, strict=True)
        return len({key for (key, fact, _), text in pairs if not mentions(Passage("", "", text), fact.answer)})

    copies = [(text, fact.answer) for text, (_, fact, _) in zip(whole, steps, strict=True) if fact.answer in text]
    turns = codec.turns([text for text, _ in copies], [answer for _, answer in copies])
    plain = [codec.completion(turn).text for turn in turns]
    restored = [codec.completion(turn, asked=text).text for turn, (text, _) in zip(turns, copies, strict=True)]

    def misspelled(texts: Sequence[str]) -> int:
        return sum(text.split() != answer.split() for text, (_, answer) in zip(texts, copies, strict=True))

    return {
        "questions": len(examples),
        "lost": {"cut at the end": losing(heads), "cut by the step": losing([texts[0] for texts, _ in shown])},
        "ms_per_passage": [1000 * seconds / len(steps) for seconds in (between - started, ended - between)],
        "copied_answers": len(copies),
        "misspelled": {"as decoded": misspelled(plain), "as restored": misspelled(restored)},
    }


def show(result: dict[str, Any]) -> str:
    lines = []
    for file, found in result["files"].items():
        lines.append(f"{file}: {found['questions']} questions, {found['copied_answers']} answers to copy")
        for (way, count), ms in zip(found["lost"].items(), found["ms_per_passage"], strict=True):
            lines.append(f"  {way}: {count / found['questions']:.1%} lose an answer ({count}); {ms:.2f} ms a passage")
        lines += [f"  misspelled {way}: {count}" for way, count in found["misspelled"].items()]
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", metavar="FILE", help="questions with gold plans and their passages")
    parser.add_argument("--model", default="google/flan-t5-small", help="whose tokenizer counts (flan-t5-small)")
    parser.add_argument("--tokens", type=positive, default=256, help="the most tokens of a passage (256)")
    run(parser, measure, show)

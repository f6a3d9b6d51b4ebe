"""Time the frozen executor reading real passages, beside CTranslate2 in the same precision, and compare the answers.

It needs `pip install ctranslate2`. CTranslate2 is tried with its threads on one batch and on a batch each, and is timed
at the faster.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import metadata, util
from typing import Any

import torch

from apex.agents.prompts import render_passages
from apex.config.compose import compose
from apex.config.schema import validate
from apex.core import Sampling
from apex.core.errors import require
from apex.core.process import set_default_variables
from apex.models import LanguageModel, TorchEngine
from envs.datasets import Files
from experiments.benchmarks.harness import hardware
from experiments.benchmarks.harness.options import positive, run
from experiments.benchmarks.harness.processes import isolated

Reader = Callable[[Sequence[str]], list[str]]
_PASSAGES, _PASSAGE_TOKENS, _NEW_TOKENS = 3, 200, 24


def measure(options: argparse.Namespace) -> dict[str, Any]:
    require(util.find_spec("ctranslate2"), "CTranslate2 is not installed; run pip install ctranslate2")
    from ctranslate2.converters import TransformersConverter

    model = LanguageModel.load(options.model, "cpu", frozen=True, precision="float32")
    engine, threads = TorchEngine(model), torch.get_num_threads()
    template = validate(compose([] if model.encoder_decoder else ["executor=chat"])).executor.prompts.answer
    examples = [e for e in Files().read(options.file).examples if e.supports][: options.questions]
    require(examples, f"{options.file}: no question has supporting passages; give another file")
    shown = [list(dict.fromkeys((*e.supports, *e.passages)))[:_PASSAGES] for e in examples]
    texts = render_passages(shown, engine, _PASSAGE_TOKENS, [e.question for e in examples])
    prompts = [
        template.format(step=e.question, passages="\n".join(t)) for e, (t, _) in zip(examples, texts, strict=True)
    ]

    machine = hardware.describe("cpu")
    with tempfile.TemporaryDirectory() as folder:
        TransformersConverter(options.model).convert(folder, force=True)
        setups = dict.fromkeys([(1, threads, len(prompts)), (threads, 1, -(-len(prompts) // threads))])
        found = {
            f"CTranslate2, {workers} x {each} threads": _timed(_peer(model, folder, workers, each, size), prompts)
            for workers, each, size in setups
        }
    set_default_variables()
    seconds, answers = isolated(_ours, options.model, prompts)  # CTranslate2 has changed this process's threads.
    best = min(found, key=lambda name: found[name][0])
    return {
        "ratio": found[best][0] / seconds,
        "case": {
            "model": options.model,
            "prompts": len(prompts),
            "tokens": sum(map(len, model.codec.prompts(prompts))),
        },
        "same_answers": sum(own == other for own, other in zip(answers, found[best][1], strict=True)),
        "seconds": {"ours": seconds} | {name: taken for name, (taken, _) in found.items()},
        "hardware": machine,
        "versions": {name: metadata.version(name) for name in ("torch", "ctranslate2")},
    }


def _ours(name: str, prompts: Sequence[str]) -> tuple[float, list[str]]:
    engine = TorchEngine.load(name, "cpu")
    return _timed(lambda asked: [group[0].text for group in engine.generate(asked, Sampling(_NEW_TOKENS))], prompts)


def _peer(model: LanguageModel, folder: str, workers: int, threads: int, size: int) -> Reader:
    import ctranslate2

    kind, codec = ctranslate2.Translator if model.encoder_decoder else ctranslate2.Generator, model.codec
    peer = kind(folder, compute_type="float32", inter_threads=workers, intra_threads=threads)
    greedy = {"beam_size": 1, "max_batch_size": size, "end_token": list(codec.stop_ids)}

    def read(prompts: Sequence[str]) -> list[str]:
        tokens = list(map(codec.tokenizer.convert_ids_to_tokens, map(list, codec.prompts(prompts))))
        if model.encoder_decoder:
            replies = peer.translate_batch(tokens, max_decoding_length=_NEW_TOKENS, min_decoding_length=0, **greedy)
            return [codec.decode(codec.tokenizer.convert_tokens_to_ids(reply.hypotheses[0])) for reply in replies]
        generate = partial(peer.generate_batch, max_length=_NEW_TOKENS, include_prompt_in_result=False)
        return [codec.decode(reply.sequences_ids[0]) for reply in generate(tokens, **greedy)]

    return read


def _timed(reader: Reader, prompts: Sequence[str]) -> tuple[float, list[str]]:
    reader(["Who wrote it?", "Who built it?"])
    started = time.perf_counter()
    answers = reader(prompts)
    return time.perf_counter() - started, answers


def show(result: dict[str, Any]) -> str:
    times = "".join(f"{name:48}{seconds:7.1f} s\n" for name, seconds in result["seconds"].items())
    same = f"{result['same_answers']} of {result['case']['prompts']} answers are the same"
    return f"{times}Ours is {result['ratio']:.2f} times as fast, and {same}."


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="questions with their passages, such as HotpotQA's")
    parser.add_argument("--model", default="google/flan-t5-base")
    parser.add_argument("--questions", type=positive, default=32, help="the first so many (32)")
    run(parser, measure, show)

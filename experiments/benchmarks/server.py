"""Time `POST /ask` under many clients, each with one question at a time, beside `ask` on the whole list."""

import argparse
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx

import apex
from apex.runs.folder import RunFolder
from envs.datasets import Files
from experiments.benchmarks.harness import hardware
from experiments.benchmarks.harness.options import positive, run

_WARM_UP = 4
_ROUNDS = 2
"""The two sides take turns, so that a drifting machine slows both alike."""


def measure(options: argparse.Namespace) -> dict[str, Any]:
    questions = [example.question for example in Files().read(options.file).examples]
    warm_up, questions = questions[:_WARM_UP], questions[_WARM_UP:][: options.questions]
    command = [sys.executable, "-m", "apex", "serve", options.run, "--port", "0"]
    seconds = {"list": 0.0, "server": 0.0}
    same = 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, apex.load(options.run) as agent:
        try:
            assert server.stdout
            url = next(line.strip() for line in server.stdout if line.strip().endswith("/ask"))
            agent.ask(warm_up)
            _served(url, warm_up, options.clients)
            for part in (questions[start::_ROUNDS] for start in range(_ROUNDS)):
                started = time.perf_counter()
                episodes = agent.ask(part)
                between = time.perf_counter()
                answers = _served(url, part, options.clients)
                seconds["list"] += between - started
                seconds["server"] += time.perf_counter() - between
                same += sum(episode.answer == answer for episode, answer in zip(episodes, answers, strict=True))
        finally:
            server.terminate()
    return {
        "questions": len(questions),
        "clients": options.clients,
        "questions_per_second": {side: len(questions) / taken for side, taken in seconds.items()},
        "ratio": seconds["list"] / seconds["server"],
        "same_answers": same,
        "hardware": hardware.describe("cpu", str(RunFolder(agent.path).precision())),
    }


def _served(url: str, questions: Sequence[str], clients: int) -> list[str]:
    with httpx.Client(timeout=None, trust_env=False) as client, ThreadPoolExecutor(clients) as pool:
        replies = pool.map(lambda question: client.post(url, json={"question": question}), questions)
        return [reply.raise_for_status().json()["answer"] for reply in replies]


def show(result: dict[str, Any]) -> str:
    rates = result["questions_per_second"]
    return (
        f"Questions a second: {rates['list']:.2f} on one list, and {rates['server']:.2f} from {result['clients']} "
        f"clients, which is {result['ratio']:.2f} as many. {result['same_answers']} of {result['questions']} agree."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("file", metavar="FILE", help="the questions")
    parser.add_argument("--questions", type=positive, default=256, help="(256)")
    parser.add_argument("--clients", type=positive, default=32, help="(32)")
    run(parser, measure, show)

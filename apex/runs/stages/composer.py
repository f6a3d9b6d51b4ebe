"""The second half of the executor's fine-tuning, in which it learns to compose the final answer."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from random import Random
from typing import Any

from apex.agents import SearchExecutor
from apex.agents.execution import run_steps
from apex.core import Episode, Example, State
from apex.core.solving import DirectEnvironment
from apex.io.storage import remove
from apex.runs.batches import resumable_batches
from apex.runs.stage import Run
from apex.runs.tuning import fine_tune
from apex.training import Demonstration
from apex.training.final_answers import final_demonstrations
from apex.training.sft import in_chat

READER = "step_reader"
"""The role of the model that has learnt to answer steps, and not yet to compose. It is kept only until then."""
_NAME = "composer"
_BATCH = 128


def train_composer(run: Run, role: str, steps: Sequence[Demonstration]) -> dict[str, Any]:
    """Fine-tune the step reader on final answers, save it as `role`, and return a summary.

    It sees `composer_questions` gold plans as they ran, and that many questions of any kind with their own search. No
    planner has a part in it, so that every planner meets the same executor.
    Some of the examples of `steps` are mixed in, so that it does not forget how to answer those.
    """
    config, draw, start = run.config.executor, Random(run.seed(_NAME)), str(run.folder.model(READER))
    usable, count = [e for e in run.data.train if e.answers and e.has_evidence], config.composer_questions
    draw.shuffle(usable)
    examples = list(dict.fromkeys([*[example for example in usable if example.plan][:count], *usable[:count]]))
    lines = _run_plans(run, examples, start)
    train = in_chat([Demonstration(**each) for line in lines for each in line["shown"]], config.chat)
    train += draw.sample(list(steps), min(len(steps), len(train) // 2))
    summary = fine_tune(run, _NAME, start, role, train, [], replace(config.sft, epochs=min(config.sft.epochs, 1)))
    remove(run.folder.model(READER))
    return {"questions": len(examples)} | summary


def _run_plans(run: Run, examples: Sequence[Example], reader: str) -> list[dict[str, Any]]:
    """Run each question's gold plan, if it has one, and return a line of SFT examples for each."""
    resources, config = run.resources, run.config.executor
    engine, retriever = resources.engines.open(resources.engines.executor, reader), resources.retriever()
    environment = DirectEnvironment(SearchExecutor(engine, config), retriever)

    def lines(_: int, batch: Sequence[Example]) -> Iterator[dict[str, Any]]:
        ran = iter(run_steps(environment, [Episode(e.question, e.plan) for e in batch if e.plan]))
        states = [next(ran) if example.plan else State(example.question) for example in batch]
        for shown in final_demonstrations(batch, states, retriever, engine, config):
            yield {"shown": list(map(asdict, dict.fromkeys(shown)))}

    folder = run.folder.checkpoints(_NAME) / "gold_plans"
    found, _ = resumable_batches(folder, "running plans", examples, _BATCH, lines, ("shown", "show the answer"))
    resources.engines.close()
    return found

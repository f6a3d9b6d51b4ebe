"""What this package needs of the libraries behind its memo tables, TensorBoard logs and text tables."""

import json
import queue
import signal
from contextlib import ExitStack

import pytest
from conftest import indexed
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from apex.agents import SearchExecutor, execute
from apex.analysis import exports
from apex.analysis.tables import Table
from apex.core import Episode, Plan
from apex.core.batch_cache import BatchCache
from apex.models import TorchEngine
from apex.runs.loggers import tensorboard_logger
from envs.environment import SearchEnvironment
from envs.pool import InlinePool


def test_a_memo_lists_its_items_by_their_last_use_and_one_of_size_0_keeps_none():
    memo, empty = BatchCache(3), BatchCache(0)
    for keys in ("abc", "a", "d"):
        assert memo.fetch(keys, lambda new: map(str.upper, new)) == empty.fetch(keys, lambda new: map(str.upper, new))
    assert memo.by_recency() == memo.by_recency() == [("c", "C"), ("a", "A"), ("d", "D")] and not empty


def test_a_restored_environment_forgets_in_the_same_order(tiny, world, executor_settings, tmp_path):
    executor, retriever = SearchExecutor(TorchEngine(tiny("llama")), executor_settings), indexed(world.corpus, tmp_path)
    straight, resumed = (SearchEnvironment(InlinePool(lambda: executor, lambda: retriever), remember=4) for _ in "ab")

    def ask(environment, *questions):
        for question in questions:
            execute(environment, [Episode(question, Plan((question,)))])
        return environment.snapshot()

    first, second = ask(straight, "Who?"), ask(straight, "Where?", "Who?")
    assert second[-len(first) :] == first
    resumed.restore(json.loads(json.dumps(second)))
    last = ask(straight, "When?")
    assert ask(resumed, "When?") == last and last[: len(first)] == first


@pytest.fixture
def interruptible():
    """A background job starts with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_inside_tensorboards_queue_comes_once_the_step_is_written(tmp_path, monkeypatch, interruptible):
    def put(self, item):
        self.queue.append(item)
        signal.raise_signal(signal.SIGINT)  # The item is in the queue, and not yet counted.

    with pytest.raises(KeyboardInterrupt), ExitStack() as closing, monkeypatch.context() as patched:
        record = tensorboard_logger(tmp_path, 0, closing)
        patched.setattr(queue.Queue, "_put", put)
        record(1, {"loss": 2.0, "reward": 3.0})
    shown = EventAccumulator(str(tmp_path)).Reload()
    assert [event.value for tag in ("loss", "reward") for event in shown.Scalars(tag)] == [2, 3]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_tables_cells_stay_as_they_were_written():
    table = Table("T", ["lr", "F1"], [["1e-4", "50.0"], ["007", "3.10"], ["[a] \\hline", "True"]])
    rows = ["| lr | F1 |", "|---|---|", "| 1e-4 | 50.0 |", "| 007 | 3.10 |", r"| [a] \\hline | True |"]
    assert exports.markdown([table]).splitlines()[2:] == rows
    assert [" ".join(line.split()) for line in exports.latex([table]).splitlines()[4:-1]] == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"lr & F1 \\",
        r"\midrule",
        r"1e-4 & 50.0 \\",
        r"007 & 3.10 \\",
        r"{[}a{]} \textbackslash{}hline & True \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
    assert exports.markdown([Table("T", ["lr", "F1"], [])]).splitlines()[2:] == rows[:2]
    assert r"\begin{tabular}{" in exports.latex([Table("T", ["lr", "F1"], [])])

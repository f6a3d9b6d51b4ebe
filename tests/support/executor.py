"""One question, and fixtures with a tiny executor that has learnt its trajectories by heart."""

import pytest
from conftest import indexed

from apex.agents import SearchExecutor
from apex.core import Example, GoldStep, Passage, Plan
from apex.models import LanguageModel, TorchEngine
from apex.training import OptimizerSettings, SftSettings, SftTrainer, fit
from apex.training.trajectories import build_trajectories
from envs import InlinePool

FILM = Passage("film", "Solaris", "Solaris was directed by Ivan.")
DECOY = Passage("decoy", "Ivan", "Ivan, born Ivan, was born to sing.")
IVAN = Passage("ivan", "Ivan", "Ivan is a native of Oslo.")
BOOK = Passage("book", "Emma", "Emma is set in Oslo.")
PLAN = Plan(("Who directed Solaris?", "Where is Emma set?", "Where was #1 born?", "Are #2 and #3 the same?"))
STEPS = (GoldStep("Ivan", "", (FILM,)), GoldStep("Oslo", "", (BOOK,)), GoldStep("Oslo", "", (IVAN,)), GoldStep("yes"))
EXAMPLE = Example("1", "Is Emma set in the birthplace of the director of Solaris?", ("yes",), PLAN, STEPS)


class CountingPool(InlinePool):
    def __init__(self, executor, retriever):
        super().__init__(lambda: executor, lambda: retriever)
        self.jobs = []

    def map(self, job, batches):
        self.jobs.append((job, sum(map(len, batches))))
        return super().map(job, batches)


@pytest.fixture(scope="module")
def retriever(tmp_path_factory):
    return indexed([FILM, DECOY, IVAN, BOOK], tmp_path_factory.mktemp("index"))


@pytest.fixture(scope="module")
def engine(tiny_folder, retriever, executor_settings):
    model = LanguageModel.load(str(tiny_folder("llama")), "cpu")
    shown = build_trajectories([EXAMPLE], retriever, TorchEngine(model), executor_settings).demonstrations
    trainer = SftTrainer(model, shown, [], SftSettings(OptimizerSettings(5e-3), epochs=150, batch_size=len(shown)))
    fit(trainer, trainer.schedule)
    return TorchEngine(model)


@pytest.fixture
def pool(engine, retriever, executor_settings):
    return CountingPool(SearchExecutor(engine, executor_settings), retriever)

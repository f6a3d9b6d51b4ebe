"""Training, loading and evaluating a run from Python. The functions take the same overrides as the commands.

Everything heavy is imported on first use, so that `import apex` is quick.
"""

import logging
import os
import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from pandas import DataFrame

    from apex.core import Episode, Plan
    from apex.rl.replies import ReplyEnvironment
    from apex.runs.answerer import Answerer

Folder = str | os.PathLike[str]
_IN_FOLDER = re.compile(r"[+~]*(data[.=]|(planner|executor)(\.model)?=)")


class TrainedRun:
    """A run's folder, with its results as tables and its models ready for questions. `load` makes one."""

    def __init__(self, path: Folder, overrides: Sequence[str] = (), config_dir: Folder | None = None) -> None:
        from apex.runs.export_folder import open_folder

        self._folder, self._overrides, self._config_dir = open_folder(path), overrides, _path(config_dir)
        self._folder.manifest()  # It refuses a folder that is no run.
        self.path = self._folder.path
        self._closing = ExitStack()
        self._answerer: Answerer | None = None

    def ask(self, questions: str | Sequence[str]) -> list["Episode"]:
        """Return an episode for each question, with its `answer`, `plan` and `steps`. The models load once."""
        from apex.io.storage import explaining_a_full_disk
        from apex.runs.answerer import check_questions

        check_questions(asked := [questions] if isinstance(questions, str) else list(questions))
        with explaining_a_full_disk():
            return self._opened()(asked)

    def results(self) -> "DataFrame":
        """Return the scores and costs, with a line for each eval `set` and `row`. Scores run from 0 to 1."""
        lines = [
            {"set": name, "row": row, "n": found["n"], "overlap": found.get("overlap")}
            | {key: value for key, value in scores.items() if not isinstance(value, dict)}
            for name, found in self._results()["sets"].items()
            for row, scores in found["rows"].items()
        ]
        return _frame(lines)

    def metrics(self) -> "DataFrame":
        """Return the training metrics so far, with a line for each `stage` and `step`."""
        return _frame(self._folder.read_metrics())

    def predictions(self) -> "DataFrame":
        """Return the answers, with a line for each eval `set`, `row` and question."""
        from apex.io.storage import read_jsonl

        rows = [(name, row) for name, found in self._results()["sets"].items() for row in found["rows"]]
        return _frame(
            [{"set": s, "row": r} | line for s, r in rows for line in read_jsonl(self._folder.predictions(s, r))]
        )

    def close(self) -> None:
        """Free the models. The next question loads them again."""
        self._answerer = None
        self._closing.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"TrainedRun({str(self.path)!r})"

    def _opened(self) -> "Answerer":
        from apex.runs.answerer import Answerer

        if self._answerer is None:
            self._answerer = Answerer(self.path, self._overrides, self._config_dir, self._closing)
        return self._answerer

    def _results(self) -> dict[str, Any]:
        from apex.runs.finished import read_results

        return read_results(self._folder)


def train(*overrides: str, out: Folder | None = None, config_dir: Folder | None = None) -> TrainedRun:
    """Train, evaluate and report, as `apex train` does. The same call resumes."""
    _prepare(overrides)
    from apex.config.schema import validate
    from apex.io.storage import explaining_a_full_disk
    from apex.runs import pipeline
    from apex.runs.folder import RunFolder
    from apex.runs.implied import configure
    from apex.runs.recipe import idle_warnings
    from apex.runs.record import command
    from apex.runs.resuming import continued

    values = configure(_with_out(overrides, out), _path(config_dir))
    if values["out"]:
        values = continued(RunFolder(Path(values["out"])), values, overrides, _path(config_dir))
    for warning in idle_warnings(overrides, validate(values)):
        logging.getLogger(__name__).warning(warning)
    with explaining_a_full_disk():
        folder = pipeline.train(values, command=command("train", overrides, _path(config_dir)))
    return TrainedRun(folder.path, _as_trained(values), config_dir)


def load(path: Folder, *overrides: str, config_dir: Folder | None = None) -> TrainedRun:
    """Open a run or an export. The overrides are those of `apex ask`, and are checked at once."""
    _prepare(overrides)
    run = TrainedRun(path, overrides, config_dir)
    if overrides:
        run._opened()
    return run


def evaluate(
    run: Folder | TrainedRun | None, *overrides: str, out: Folder | None = None, config_dir: Folder | None = None
) -> TrainedRun:
    """Evaluate a run's models, as `apex eval` does, and return the folder of that evaluation.

    With no run, or an override such as "planner.model=M" in its place, the models are those that the overrides name.
    """
    _prepare(overrides)
    from apex.config.overrides import key_of, within
    from apex.config.scope import acts_in_ask
    from apex.config.trust import TRUST
    from apex.io.storage import explaining_a_full_disk
    from apex.runs import trained, untrained
    from apex.runs.implied import configure, named_models
    from apex.runs.record import command

    if isinstance(run, str) and "=" in run and key_of(run) != "run" and not Path(run).exists():
        overrides, run = (str(run), *overrides), None
    if run is None:
        values = untrained.config(_with_out(overrides, out), _path(config_dir))
        with explaining_a_full_disk():
            folder = untrained.evaluate(values, command("eval", overrides, _path(config_dir)))
        return TrainedRun(folder.path, _as_trained(values), config_dir)
    source = run.path if isinstance(run, TrainedRun) else Path(os.fspath(run).removeprefix("run="))
    own = [*run._overrides, *overrides] if isinstance(run, TrainedRun) else list(overrides)
    if isinstance(run, TrainedRun):  # The trust that it was opened with is for its own parts.
        for role in named_models(overrides):
            configure([text for text in overrides if within(key_of(text), (role, TRUST))], _path(config_dir))
    with explaining_a_full_disk():
        folder = trained.evaluate(source, _with_out(own, out), _path(config_dir))
    # The folder has the rest, and only consent, servers and secrets have to be given again.
    for_questions = [text for text in own if acts_in_ask(key_of(text)) and not _IN_FOLDER.match(text)]
    return TrainedRun(folder.path, for_questions, config_dir)


def load_environment(*arguments: Folder | TrainedRun, config_dir: Folder | None = None) -> "ReplyEnvironment":
    """Open the data, retriever, frozen executor and reward that score a planner's replies.

    The arguments are a run and any overrides, or overrides alone, as `train` takes them.
    """
    given: list[Any] = [
        each
        for argument in arguments
        for each in ([argument.path, *argument._overrides] if isinstance(argument, TrainedRun) else [argument])
    ]
    _prepare(given[1:] if given and isinstance(given[0], os.PathLike) else given)
    from apex.config.overrides import split_folder
    from apex.runs import open_environment

    return open_environment.load_environment(*split_folder(given), _path(config_dir))


def parse_plan(reply: str, question: str = "") -> "Plan | None":
    """Return the plan in a planner's reply, or None if it holds no valid one."""
    from apex.core import plan_parsing

    return plan_parsing.parse_plan(reply, question)


def _as_trained(values: dict[str, Any]) -> list[str]:
    """Return overrides that trust a config's plug-ins and name its servers, which the caller has just chosen."""
    from apex.config.compose import flatten
    from apex.config.overrides import quote
    from apex.config.redaction import redacted

    return ["trust_remote_code=true"] + [
        f"{key}={quote(value)}"
        for key, value in flatten({name: values.get(name) for name in ("retriever", "engine", "planner_engine")})
        if isinstance(value, str) and (key.endswith(".url") or redacted(value, tuple(key.split("."))) != value)
    ]


def _prepare(overrides: Sequence[object]) -> None:
    """Check the overrides' type, pick up edited plug-ins, and show progress unless the program has its own logging."""
    from apex.core.errors import require
    from apex.core.process import set_default_variables
    from apex.core.progress import log_to_stderr

    for given in overrides:
        fix = "give each as a string of its own, as in f('a=1', 'b=2') or f(*overrides), and a folder as out=FOLDER"
        require(isinstance(given, str), f"a {type(given).__name__} is not an override; {fix}")
    if plugins := sys.modules.get("apex.config.plugins"):
        plugins.forget_edited()
    set_default_variables()
    if not logging.getLogger("apex").hasHandlers():
        log_to_stderr()


def _with_out(overrides: Sequence[str], out: Folder | None) -> list[str]:
    from apex.config.overrides import quote

    return [*overrides, *([] if out is None else [f"out={quote(os.fspath(out))}"])]


def _path(folder: Folder | None) -> Path | None:
    return None if folder is None else Path(folder)


def _frame(lines: list[dict[str, Any]]) -> "DataFrame":
    from pandas import DataFrame

    return DataFrame(lines)

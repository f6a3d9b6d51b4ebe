"""The routes `/ask` and `/score`. Each batches the requests that arrive together."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Annotated, TypeVar

from fastapi import HTTPException
from pydantic import BaseModel, ConfigDict, Field

from apex.core import Episode, InputError, Passage, Score
from apex.core.errors import TooLongError, require
from apex.io.batcher import Batcher
from apex.io.server import Server
from apex.rl.replies import ReplyEnvironment
from apex.runs.answerer import Answerer

log = logging.getLogger("apex.serve")
Part = TypeVar("Part")
_PAUSE = 0.01


class AskRequest(BaseModel):
    """Answer a question from the corpus. To ask many, send them at the same time."""

    model_config = ConfigDict(extra="forbid")
    question: str


class Step(BaseModel):
    """A step as it was run, with the passages that its searches brought."""

    question: str
    answer: str
    passages: list[Passage]


class Answer(BaseModel):
    """An answer, with how it was found. If it is not `supported`, it is only a guess, and `doubt` says why."""

    answer: str
    supported: bool | None
    doubt: str
    plan: list[str] | None
    steps: list[Step]
    passages: list[Passage]


class ScoreRequest(BaseModel):
    """Give each of a planner's replies its reward, for the question with the id at the same position."""

    model_config = ConfigDict(extra="forbid")
    ids: list[str]
    replies: list[str]
    step: Annotated[int, Field(ge=0, le=10**9, description="The step of training whose weights count.")] = 0
    total_steps: Annotated[int, Field(ge=1, le=10**9)] | None = None
    questions: list[str] = Field([], description="If given, the request is refused unless the ids are of these.")
    may_be_cut: bool = Field(False, description="Whether a reply of planner.max_new_tokens counts as cut off.")


class Scores(BaseModel):
    """The rewards. `terms` has each term's unweighted value, or null where the term was left out."""

    scores: list[Score]


def add_ask(server: Server, opened: Callable[[], Answerer], thread: Executor) -> None:
    """Add `POST /ask`. `opened` and the models are called on `thread` alone."""

    def answer(requests: Sequence[AskRequest]) -> list[Answer]:
        answerer, questions = _available("/ask", opened), [asked.question for asked in requests]
        with _refusing():
            answerer.check(questions)
        with _refusing(TooLongError):
            return list(map(_answer, answerer(questions)))

    server.route("/ask", AskRequest, Answer, Batcher(answer, thread, _PAUSE))


def add_score(server: Server, opened: Callable[[], ReplyEnvironment], thread: Executor) -> None:
    """Add `POST /score`. `opened` and the models are called on `thread` alone."""

    def score(requests: Sequence[ScoreRequest]) -> list[Scores]:
        environment = _available("/score", opened)
        by_step = defaultdict(list)
        for asked in requests:
            with _refusing():
                _check(environment, asked)
            by_step[asked.step, asked.total_steps].append(asked)
        scores = {steps: iter(_scores(environment, alike)) for steps, alike in by_step.items()}
        return [Scores(scores=[next(scores[asked.step, asked.total_steps]) for _ in asked.ids]) for asked in requests]

    server.route("/score", ScoreRequest, Scores, Batcher(score, thread, _PAUSE))


def _answer(episode: Episode) -> Answer:
    return Answer(
        answer=episode.answer,
        supported=episode.supported,
        doubt=episode.doubt,
        plan=list(episode.plan.steps) if episode.plan else None,
        steps=[Step(question=step.text, answer=step.answer, passages=list(step.passages)) for step in episode.steps],
        passages=list(dict.fromkeys(episode.passages)),
    )


def _check(environment: ReplyEnvironment, asked: ScoreRequest) -> None:
    require(len(asked.replies) == len(asked.ids), "send one reply for each id")
    ours = [environment.example(key).question for key in asked.ids]
    fix = "start the server with the run and the overrides that made your data"
    require(asked.questions in ([], ours), f"the server has other questions under these ids; {fix}")


def _scores(environment: ReplyEnvironment, requests: Sequence[ScoreRequest]) -> list[Score]:
    """Score the replies of requests that are for one step of training."""
    ids = [key for asked in requests for key in asked.ids]
    replies = [reply for asked in requests for reply in asked.replies]
    cut_off = [
        asked.may_be_cut and environment.reader.fills_limit(reply) for asked in requests for reply in asked.replies
    ]
    return environment.score(ids, replies, requests[0].step, requests[0].total_steps, cut_off)


@contextmanager
def _refusing(kind: type[InputError] = InputError) -> Iterator[None]:
    """Tell the client what is wrong with its request, without the folder of any model."""
    try:
        yield
    except kind as error:
        raise HTTPException(422, re.sub(r"(?<!\S)/[^;]*/", "", str(error))) from error


def _available(path: str, opened: Callable[[], Part]) -> Part:
    """Return what answers a route. Why it cannot be opened is for the server's owner, since that names its files."""
    try:
        return opened()
    except InputError as error:
        log.warning("%s is not available: %s", path, error)
        raise HTTPException(501, f"this server cannot answer {path}; its log says why") from error

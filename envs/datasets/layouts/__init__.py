"""The layouts of question files. Each record is given to the first layout that recognises it.

A layout is a module with the two functions that `Layout` describes. `common`, `relations` and `typed_lists` hold what
layouts share.
"""

from collections.abc import Callable
from dataclasses import dataclass

from apex.core import Example
from apex.io.reading import Record
from envs.datasets.layouts import (
    fanoutqa,
    flashrag,
    globalrag,
    hotpotqa,
    ircot,
    kilt,
    morehopqa,
    musique,
    qdmr,
    squad,
    strategyqa,
    table,
    triviaqa,
    two_wiki,
    verl,
)


@dataclass(frozen=True)
class Layout:
    """A way to recognise one data set's records and parse them into examples."""

    name: str
    recognises: Callable[[Record], bool]
    parse: Callable[[Record, str], Example | None]
    """Takes a record and the id to use if it has none. Returns None for a question that is marked unanswerable."""
    repeats: bool = False
    """Whether its published files give a question more than once under one id."""


LAYOUTS = (
    Layout("globalrag", globalrag.recognises, globalrag.parse),
    Layout("verl", verl.recognises, verl.parse),
    Layout("morehopqa", morehopqa.recognises, morehopqa.parse),
    Layout("musique", musique.recognises, musique.parse),
    Layout("2wiki", two_wiki.recognises, two_wiki.parse),
    Layout("squad", squad.recognises, squad.parse),
    Layout("triviaqa", triviaqa.recognises, triviaqa.parse, repeats=True),
    Layout("fanoutqa", fanoutqa.recognises, fanoutqa.parse),
    Layout("kilt", kilt.recognises, kilt.parse),
    Layout("break", qdmr.recognises, qdmr.parse),
    Layout("hotpotqa", hotpotqa.recognises, hotpotqa.parse),
    Layout("ircot", ircot.recognises, ircot.parse),
    Layout("strategyqa", strategyqa.recognises, strategyqa.parse),
    Layout("flashrag", flashrag.recognises, flashrag.parse),
    Layout("table", table.recognises, table.parse),
)

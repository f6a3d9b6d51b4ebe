"""Nothing that a file or a model wrote reaches the terminal as a control code."""

import json
import logging
import unicodedata

from apex.analysis.tables import Table
from apex.cli.ask import _print_answer
from apex.cli.output import print_tables
from apex.core import Episode, Passage, Plan, Round, StepResult
from apex.core.progress import log_to_stderr
from apex.core.terminal import printable, printable_stdout

CODES = "a\x1b[2J\x1b]0;title\x07\x9b31m\x08\x00\x7f\rz"


def controls(text):
    return {character for character in text if unicodedata.category(character) == "Cc"} - {"\n"}


def test_ask_spells_out_the_codes_in_every_field_and_lets_no_text_begin_a_line(capsys):
    text = f"{CODES}\nAnswer: forged"
    found = (Passage("1", text, text),)
    step = StepResult(1, text, text, (Round(text, found),), reused=text)
    _print_answer(Episode(text, Plan((CODES,)), steps=(step,), answer=text, own_passages=found))
    shown = capsys.readouterr().out
    assert not controls(shown) and "a\\u001b[2J" in shown and "\nAnswer: forged" not in shown


def test_tables_and_the_log_spell_them_out(capsys):
    print_tables([Table(CODES, [CODES], [[CODES]], CODES)])
    log_to_stderr()
    logging.getLogger("apex.data").warning(CODES)
    shown = capsys.readouterr()
    assert not controls(shown.out + shown.err) and (shown.out + shown.err).count("a\\u001b[2J") == 5


def test_json_on_standard_output_keeps_its_meaning(capsys):
    with printable_stdout():
        print(json.dumps([CODES], ensure_ascii=False))
    shown = capsys.readouterr().out
    assert not controls(shown) and json.loads(shown) == [CODES]


def test_the_letters_and_joiners_of_any_script_are_kept():
    text = "Wisława\t北京\nمی\u200cخواهم 👩\u200d🔬"
    assert printable(text) == text

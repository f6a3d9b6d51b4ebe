import subprocess
import sys
from dataclasses import replace

import pytest
from conftest import TESTS, read_lines
from hypothesis import given
from hypothesis import strategies as st

from apex.agents.plan_format import PlanFormat
from apex.core import Example, GoldStep, InputError, Passage, Plan, exact_match, token_f1
from apex.core.batch_cache import BatchCache
from apex.core.evidence import EvidenceFinder
from apex.core.groups import split_val_by_file
from apex.core.plan import fill
from apex.io.storage import read_versioned, replacing, write_json


@pytest.mark.parametrize("case", read_lines(TESTS / "data" / "scoring_cases.jsonl"))
@pytest.mark.parametrize("rule", ["musique", "hotpotqa"])
def test_scores_equal_the_official_scripts(case, rule):
    assert exact_match(case["prediction"], case["answers"]) == case[rule]["em"]
    assert token_f1(case["prediction"], case["answers"], rule) == pytest.approx(case[rule]["f1"], abs=1e-6)


def test_a_plan_runs_level_by_level():
    plan = Plan(("A?", "B?", "C of #1?", "#2 and #3?"))
    assert plan.parents == ((), (), (0,), (1, 2))
    assert plan.levels == ((0, 1), (2,), (3,))


def test_a_number_that_is_no_earlier_step_is_text_and_is_counted():
    plan = Plan(("Who sang #9 Dream?", "Where was #1 born, #2?"))
    assert plan.parents == ((), (0,))
    assert plan.loose_references == [9, 2]


def test_filling_is_one_pass_and_reads_whole_numbers():
    assert fill("#1 and #2 and #12", {1: r"Take #2 \1", 2: "b"}) == r"Take #2 \1 and b and #12"


@pytest.mark.parametrize("text", ["", "A? |", "A #1?", "A #2? | B #1?", "A? | B #3?", "A? | #1", "a | b | c | d"])
def test_a_broken_or_cyclic_plan_is_none(text):
    assert PlanFormat(" | ", 3).parse(text, "Q?") is None


def test_a_model_may_copy_a_number_from_the_question():
    assert PlanFormat("\n", 3).parse("Who sang #9 Dream?", "Who sang #9 Dream?") == Plan(("Who sang #9 Dream?",))


@given(st.text("#0123 |\nab?٣", max_size=30), st.sampled_from([" | ", "\n"]))
def test_any_text_parses_to_none_or_a_plan_that_spells_back(text, separator):
    spelling = PlanFormat(separator, 6)
    plan = spelling.parse(text, "Q?")
    assert plan is None or spelling.parse(spelling.render(plan), "Q?").parents == plan.parents


def test_evidence_is_matched_by_id_then_text_then_title_and_answer():
    gold = Passage("g", "Oslo", "Oslo lies in Norway.")
    example = Example("1", "Q?", ("Norway",), Plan(("Q?",)), (GoldStep("Norway", evidence=(gold,)),), (gold,))
    same_id, same_text = Passage("g", "Oslo", "other"), Passage("t", "", "Oslo  lies in Norway.")
    chunks = [Passage("c1", "oslo", "A city."), Passage("c2", "Oslo", "The capital of Norway.")]

    def located(corpus):
        return EvidenceFinder(corpus, [example], pooled=False).locate(example)

    assert located([*chunks, same_text, same_id]).steps[0].evidence == (same_id,)
    assert located([same_text, replace(same_id, title="Bergen")]).steps[0].evidence == (same_text,)
    assert located([*chunks, same_text]).steps[0].evidence == (same_text,)
    assert located(chunks).steps[0].evidence == (chunks[1],)
    assert located(chunks).has_evidence
    assert not located(chunks[:1]).has_evidence
    bare = replace(example, steps=(), supports=())
    assert not EvidenceFinder(chunks, [bare], pooled=True).locate(bare).has_evidence
    assert EvidenceFinder(chunks, [bare], pooled=False).locate(bare).has_evidence


def test_the_memo_computes_each_key_once_and_stays_bounded():
    memo, calls = BatchCache(2), []

    def double(keys):
        calls.append(keys)
        return [2 * key for key in keys]

    assert memo.fetch([1, 2, 1, 3], double) == [2, 4, 2, 6]
    assert memo.fetch([3, 1], double) == [6, 2]
    assert calls == [[1, 2, 3], [1]]
    assert len(memo.items()) == 2


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "a.json"
    write_json(path, {"format": 1})
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert read_versioned(path, 1) == {"format": 1}
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(InputError, match="has format 1"):
        read_versioned(path, 0)


def test_training_imports_without_ray_hydra_or_a_retriever():
    blocked = "import sys; sys.modules.update(dict.fromkeys(['ray', 'hydra', 'omegaconf', 'bm25s'])); "
    code = (
        "import apex.core; assert 'torch' not in sys.modules; import apex.models, apex.agents, apex.training, rewards"
    )
    assert subprocess.run([sys.executable, "-c", blocked + code]).returncode == 0


def test_a_bm25_index_is_built_and_searched_without_torch(tmp_path):
    (tmp_path / "docs.jsonl").write_text('{"title": "Fen", "text": "Bo Tarn wrote Fen."}\n')
    code = (
        "import sys, pathlib; from apex.runs.indexing import make_index, open_index; "
        "[[hit]] = open_index(make_index('docs.jsonl', ['out=index'])).search(['Who wrote Fen?'], 1); "
        "assert hit.passage.title == 'Fen' and 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0


def test_val_can_be_cut_from_each_file_with_evidence_and_no_shared_step():
    def asked(name, step, evidence=True):
        supports = (Passage("p", "", ""),) * evidence
        return Example(name, f"{name}?", (), Plan(("Who?",)), (GoldStep("A", f"step {step}00"),), supports)

    files = [[asked(f"a{n}", n) for n in range(40)], [asked(f"b{n}", 100 + n) for n in range(12)]]
    files.append([asked(f"c{n}", n, evidence=False) for n in range(40)])
    numbers = [number for number, file in enumerate(files) for _ in file]
    train, val = split_val_by_file([e for file in files for e in file], numbers, 8, seed=0)
    assert [sum(e.id[0] == name for e in val) for name in "abc"] == [8, 6, 8] and len(train) == 70
    assert not {e.steps[0].id for e in train} & {e.steps[0].id for e in val}

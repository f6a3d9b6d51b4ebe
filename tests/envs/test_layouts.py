"""One made-up question in every layout, and what each gives."""

import copy
import json
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import apex_process, write_lines
from hypothesis import given, settings
from hypothesis import strategies as st

from apex.config.compose import compose
from apex.config.targets import factory
from apex.core import Episode, InputError
from envs.datasets import Files
from envs.datasets.layouts.musique import musique_row

Q, PLAN, ANSWERS = (
    "Where was the director of Ash born?",
    ("Who directed Ash?", "Where was #1 born?"),
    ["Ida Fox", "Oslo"],
)
PAGES = {"Ash": "Ash is a film by Ida Fox.", "Ida Fox": "She was born in Oslo.", "Elm": "Elm is a tree."}
GOLD = ["Ash", "Ida Fox"]
PARAGRAPHS = [
    {"idx": i, "title": title, "paragraph_text": text, "is_supporting": title in GOLD}
    for i, (title, text) in enumerate(PAGES.items())
]
STEPS = [
    {"id": 7 + i, "question": text, "answer": ANSWERS[i], "paragraph_support_idx": i}
    for i, text in enumerate(("Ash >> director", "#1 >> place of birth"))
]
BARE = {"id": "x", "question": Q}
FACTS = {"supporting_facts": [[title, 0] for title in GOLD], "context": [[t, [text]] for t, text in PAGES.items()]}
COLUMNS = {
    "supporting_facts": {"title": GOLD, "sent_id": [0, 0]},
    "context": {"title": list(PAGES), "sentences": [[text] for text in PAGES.values()]},
}
TRIPLES = {"type": "compositional", "evidences": [["Ash", "director", "I. Fox"], ["Ida Fox", "place of birth", "Oslo"]]}
FLASH = BARE | {"golden_answers": ["Oslo"]}
NESTED = [
    {"question": s["question"], "answer": s["answer"], "support_paragraph": p}
    for s, p in zip(STEPS, PARAGRAPHS, strict=False)
]
GLOBAL = {
    "plan": {"Q1": [PLAN[0], "<A1>"], "Q2": ["Where was <A1> born?", "<A2>"], "Q3": None},
    "graph": [
        {f"Q{i + 1}": {"template": "", "previous": [], "answer": ANSWERS[i], "supports": [GOLD[i]]} for i in (0, 1)}
    ],
}
PROMPT = [{"role": "user", "content": f"Search, then answer. Question: {Q}\n"}]
# A name: its layout, its row, whether it gives the plan, and whether it gives the supports.
CASES = {
    "musique": ("musique", BARE | {"answer": "Oslo", "paragraphs": PARAGRAPHS, "question_decomposition": STEPS}, 1, 1),
    "hotpotqa": ("hotpotqa", {"_id": "x", "question": Q, "answer": "Oslo"} | FACTS, 0, 1),
    "hotpotqa, hub": ("hotpotqa", BARE | {"answer": "Oslo"} | COLUMNS, 0, 1),
    "2wiki": ("2wiki", {"_id": "x", "question": Q, "answer": "Oslo"} | FACTS | TRIPLES, 1, 1),
    "2wiki, hub": ("2wiki", BARE | {"answer": "Oslo"} | COLUMNS | TRIPLES, 1, 1),
    "flashrag": ("flashrag", FLASH, 0, 0),
    "flashrag, musique": ("flashrag", FLASH | {"metadata": {"metadata": {"question_decomposition": NESTED}}}, 1, 1),
    "flashrag, hotpotqa": ("flashrag", FLASH | {"metadata": COLUMNS}, 0, 1),
    "globalrag": ("globalrag", FLASH | {"metadata": GLOBAL}, 1, 1),
    "verl": ("verl", {"prompt": PROMPT, "reward_model": json.dumps({"ground_truth": "Oslo"})}, 0, 0),
    "search-r1": ("verl", {"prompt": PROMPT, "reward_model": {"ground_truth": {"target": ["Oslo"]}}}, 0, 0),
    "ircot": (
        "ircot",
        {
            "question_id": "x",
            "question_text": Q,
            "contexts": PARAGRAPHS,
            "answers_objects": [{"number": "", "date": {"day": "", "year": ""}, "spans": ["Oslo"]}],
            "reasoning_steps": ["Ash >> director >>>> Ida Fox", "Where was Ida Fox born? >>>> Oslo"],
        },
        1,
        1,
    ),
    "strategyqa": (
        "strategyqa",
        {
            "qid": "x",
            "question": Q,
            "answer": "Oslo",
            "decomposition": PLAN,
            "evidence": [[[["Ash-1"]], [["Ida Fox-2"], "operation"]]],
        },
        1,
        1,
    ),
    "table": ("table", {"question": Q, "answer": "Oslo", "plan": "\n".join(PLAN), "step_titles": GOLD}, 1, 1),
}


def loaded(folder, *rows, **options):
    return Files(**options).read(str(write_lines(folder / "data.txt", rows)))


@pytest.mark.parametrize("name", CASES)
def test_each_layout_is_known_by_its_content(tmp_path, name):
    layout, row, planned, supported = CASES[name]
    found = loaded(tmp_path, row)
    (example,) = found.examples
    assert (found.layout, example.question, example.answers) == (layout, Q, ("Oslo",))
    assert (example.plan and example.plan.steps) == (PLAN if planned else None)
    assert [passage.title for passage in example.supports] == (GOLD if supported else [])
    if planned and name != "strategyqa":
        assert [step.evidence[0].title for step in example.steps] == GOLD


@pytest.mark.parametrize("name", ["musique", "2wiki, hub", "flashrag, musique", "globalrag", "search-r1"])
def test_parquet_reads_as_json_does(tmp_path, name):
    pq.write_table(pa.Table.from_pylist([CASES[name][1]]), tmp_path / "data")
    assert Files().read(str(tmp_path / "data")).examples == loaded(tmp_path, CASES[name][1]).examples


def test_a_question_is_read_back_as_it_was_written(tmp_path):
    (example,) = loaded(tmp_path, CASES["2wiki"][1]).examples
    assert loaded(tmp_path, musique_row(example)).examples == (example,)


@pytest.mark.parametrize(
    ("kind", "question", "triples", "plan"),
    [
        (
            "inference",
            "Who is Ann's aunt?",
            [["Ann", "mother", "Bea Lee"], ["Beatrix Orr", "sibling", "Cy"]],
            ["Who is the mother of Ann?", "Who is the sibling of #1?"],
        ),
        (
            "comparison",
            "Who lived longer, Ann Lee or Ann?",
            [[who, f"date of {event}", "1900"] for who in ("Ann", "Ann Lee") for event in ("birth", "death")],
            None,
        ),
        (
            "bridge_comparison",
            "Whose director is older, Ash or Elm?",
            [
                ["Elm", "director", "Bo"],
                ["Ash", "director", "Al"],
                ["Al", "date of birth", "1"],
                ["Bo", "date of birth", "2"],
            ],
            [
                "Who directed Ash?",
                "Who directed Elm?",
                "When was #1 born?",
                "When was #2 born?",
            ],
        ),
        (
            "comparison",
            "Are the two from one country?",
            [["Al", "country", "Peru"], ["Al", "country", "Chile"], ["Bo", "country", "Peru"]],
            [
                "Which country is Al in?",
                "Which country is Bo in?",
            ],
        ),
    ],
)
def test_triples_give_a_plan_of_look_ups(tmp_path, kind, question, triples, plan):
    (example,) = loaded(tmp_path, {"question": question, "answer": "Cy", "type": kind, "evidences": triples}).examples
    assert {step.answer for step in example.steps} <= {triple[2] for triple in triples}
    assert list(example.plan.steps) == plan if plan else example.plan.ends == [0, 1, 2, 3]


def test_unanswerable_twins_and_duplicates_are_counted(tmp_path):
    row = CASES["musique"][1]
    found = loaded(tmp_path, row | {"answerable": False}, row | {"answerable": True}, row | {"id": "y"})
    assert [example.id for example in found.examples] == ["x", "y"]
    assert "1 questions are marked unanswerable" in found.warnings[0] and "data.txt:1" in found.warnings[0]
    assert "duplicate questions: 1" in found.warnings[1] and "data.txt:3" in found.warnings[1]


def test_merged_sources_may_reuse_ids(tmp_path):
    rows = [CASES["verl"][1] | {"id": "test_0", "data_source": source} for source in ("nq", "popqa")]
    assert [(e.id, e.kind) for e in loaded(tmp_path, *rows).examples] == [
        ("nq/test_0", "nq"),
        ("popqa/test_0", "popqa"),
    ]


def test_a_test_file_has_no_answers_at_all_and_cannot_be_trained_on(tmp_path):
    row = {"_id": "x", "question": Q, "context": FACTS["context"]}
    assert loaded(tmp_path, row).examples[0].answers == ()
    with pytest.raises(InputError, match="suits only data.eval"):
        Files(train=str(tmp_path / "data.txt")).load()
    with pytest.raises(InputError, match="data.txt:1: `answer` is missing"):
        loaded(tmp_path, row, row | {"_id": "y", "answer": "Oslo"})


OWN = {
    "Meta": {"uid": 5},
    "queryText": Q,
    "labels": [{"value": "Oslo"}, {"value": "Christiania"}],
    "hops": [{"ask": text, "result": answer} for text, answer in zip(PLAN, ANSWERS, strict=True)],
    "docs": [{"name": title, "body": text, "gold": title in GOLD} for title, text in PAGES.items()],
}
FIELDS = {"id": "Meta.uid", "question": "queryText", "answer": "labels.value", "plan": "hops.ask"}
FIELDS |= {"step_answers": "hops.result", "titles": "docs.name", "texts": "docs.body", "supporting": "docs.gold"}


def test_a_mapping_reaches_nested_fields_and_leaves_known_layouts_alone(tmp_path):
    mapped, known = loaded(tmp_path, OWN, CASES["musique"][1], fields=FIELDS).examples
    assert (mapped.id, mapped.answers) == ("5", ("Oslo", "Christiania"))
    assert (mapped.plan, mapped.supports, mapped.passages) == (known.plan, known.supports, known.passages)
    assert [(s.answer, s.evidence) for s in mapped.steps] == [(s.answer, s.evidence) for s in known.steps]
    assert loaded(tmp_path, OWN, fields=FIELDS | {"answer": "labels.1.value"}).examples[0].answers == ("Christiania",)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"answr": "x"}, "fields.answr is not a field; did you mean answer"),
        ({"answer": "labels.valu"}, "no record has `labels.valu`; fix fields.answer"),
        ({"answer": "lables.value"}, "no record has `lables.value`"),
        ({"id": "Meta.id"}, "no record has `Meta.id`; fix fields.id"),
        ({"step_answers": "docs.name"}, "data.txt:1: `docs.name` has 3 values, and there are 2 steps"),
        ({"question": "Meta"}, "data.txt:1: `Meta` must be text"),
    ],
)
def test_a_slip_in_a_mapping_is_named(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, OWN, fields=FIELDS | change)


@pytest.mark.parametrize(
    ("name", "case"), [("musique", "musique"), ("2wiki", "2wiki, hub"), ("hotpotqa", "hotpotqa, hub")]
)
def test_hub_data_loads_from_a_folder_in_the_hubs_layout(tmp_path, monkeypatch, name, case):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    values = compose([f"data={name}"])["data"]
    repository, (*config, _) = values["train"].split(":")[1], values["train"].split(":")[2:]
    (folder := tmp_path / "hub" / (config[0] if config else "data")).mkdir(parents=True)
    for split in ("train", "validation"):
        pq.write_table(
            pa.Table.from_pylist([CASES[case][1] | {"id": split}]), folder / f"{split}-00000-of-00001.parquet"
        )
    files = [{"split": split, "path": f"{folder.name}/{split}-*"} for split in ("train", "validation")]
    card = {"configs": [{"config_name": config[0] if config else "default", "data_files": files}]}
    (folder.parent / "README.md").write_text(f"---\n{json.dumps(card)}\n---\n")
    local = {key: values[key].replace(repository, str(folder.parent)) for key in ("train", "eval")}
    splits = factory("data", values | local)().load()
    assert [e.id for e in (*splits.train, *splits.evals["eval"])] == ["train", "validation"]
    assert len(splits.corpus) == 3 and len({source.sha256 for source in splits.sources}) == 2


def test_offline_the_error_says_how_to_give_files(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    done = apex_process("check", "data=musique")
    assert done.returncode == 2 and "data=files data.train=FILE" in done.stderr and "Traceback" not in done.stderr


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(inner, (*path, key))


anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 9)
    | st.sampled_from(["", "#9", "[1, 2]", "{'a': {1}}", "{}", "\ud800", ">>>>"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["title", "Q1", "target"]), inner),
    max_leaves=4,
)


@settings(max_examples=600)
@given(st.sampled_from([*(case[1] for case in CASES.values()), OWN]), st.integers(0, 999), anything)
def test_any_value_in_any_field_is_read_or_refused_and_never_crashes(tmp_path_factory, row, number, value):
    row = json.loads(json.dumps(copy.deepcopy(row)))
    spots = list(places(row))[1:]
    *path, last = spots[number % len(spots)]
    holder = row
    for key in path:
        holder = holder[key]
    holder[last] = value
    with suppress(InputError):
        for example in loaded(tmp_path_factory.getbasetemp(), row, fields=FIELDS).examples:
            assert example.question and len(example.steps) == len(example.plan or ())


@pytest.mark.parametrize("extra", [{"_id": "x", "answer": "Oslo"}, {"golden_answers": ["Oslo"]}])
def test_a_tables_plan_is_not_lost_to_another_layouts_key(tmp_path, extra):
    assert loaded(tmp_path, {"question": Q, "plan": PLAN} | extra).examples[0].plan.steps == PLAN


def test_a_mapping_joins_sentences_and_one_that_fits_no_file_is_refused(tmp_path):
    row = {"question": Q, "answer": "Oslo", "p": [{"t": "A", "s": ["One.", "Two."]}, {"t": "B", "s": ["Three."]}]}
    fields = {"question": "question", "answer": "answer", "titles": "p.t", "texts": "p.s"}
    assert [(p.title, p.text) for p in loaded(tmp_path, row, fields=fields).passages] == [
        ("A", "One. Two."),
        ("B", "Three."),
    ]
    with pytest.raises(InputError, match="no file has a record with that path"):
        Files(str(tmp_path / "data.txt"), fields=fields | {"question": "questoin"}).load()


def test_a_prompts_question_may_hold_the_word_and_a_submission_keeps_its_id(tmp_path):
    asked = 'Who wrote "The Question: A Novel"?'
    row = CASES["verl"][1] | {"prompt": f"Answer. Question: {asked}", "id": "dev_0", "data_source": "hotpotqa"}
    (example,) = loaded(tmp_path, row).examples
    text = Files().submission(str(tmp_path / "data.txt"), {example.id: Episode("", None, answer="Al")}, "hotpotqa")
    assert example.question == asked and json.loads(text)["answer"] == {example.id: "Al"}

"""`apex.load_environment`, and what runs share because the environment knows what its terms need."""

from statistics import fmean

import pytest
from conftest import musique_row, read_lines, results, same_weights, write_lines
from support.recipes import SMALL

import apex
from apex.cli.main import main
from apex.core import InputError
from apex.runs.folder import RunFolder

CONTEXT_TERMS = [
    f"+reward.terms.{name}={{_target_:rewards.Weighted,term:{{_target_:rewards.{kind}}}}}"
    for name, kind in (("rank", "GoldRank"), ("gain", "AnswerGain"))
]


def reply_of(line):
    return "\n".join(line["plan"]) if line["plan"] else ""


def test_a_runs_environment_gives_the_rewards_that_its_rl_gave(run):
    lines = read_lines(run / "rollouts/step-000003.jsonl")
    with apex.load_environment(run) as environment:
        scores = environment.score([line["id"] for line in lines], list(map(reply_of, lines)), step=3)
        assert {line["id"] for line in lines} <= set(environment.dataset("train")["id"])
    assert [score.terms for score in scores] == [pytest.approx(line["terms"], abs=1e-4) for line in lines]
    assert [score.total for score in scores] == pytest.approx([line["reward"] for line in lines], abs=1e-4)
    assert any(line["reward"] for line in lines)


def test_a_run_takes_another_reward_and_other_data_and_refuses_what_has_no_effect(run, world, tmp_path):
    questions = write_lines(tmp_path / "new.jsonl", map(musique_row, world.train[:3]))
    with apex.load_environment(run, "reward=no_gold_plans", *CONTEXT_TERMS, f"data.train={questions}") as environment:
        examples = environment.examples("train")
        scores = environment.score(list(examples), ["\n".join(example.plan) for example in examples.values()])
    assert len(scores) == 3 and all(score.terms["rank"] > 0 and score.terms["gain"] for score in scores)
    for override in ("rl.samples=3", "evaluation.blame=false", "schedule=linear"):
        with pytest.raises(InputError, match=override.partition("=")[0]):
            apex.load_environment(run, override)


def test_overrides_alone_make_an_environment_and_ids_are_never_confused(world, tiny_folder, tmp_path):
    first, second = world.train[0], next(e for e in world.train if len(e.plan) != len(world.train[0].plan))
    files = [
        write_lines(tmp_path / f"{n}.jsonl", [musique_row(e) | {"id": "1"}]) for n, e in enumerate((first, second))
    ]
    structure = "+reward.terms.structure={_target_:rewards.Weighted,term:{_target_:rewards.Structure}}"
    data = [f"data.train={files[0]}", f"data.eval={files[1]}", f"planner.model={tiny_folder('gpt2')}"]
    environment = apex.load_environment(*data, "reward=outcome", structure, "reward.terms.answer.weight=0")
    ((train,), (held_out,)) = (environment.dataset(split) for split in ("train", "eval"))
    assert train["prompt"] == f"Steps: {first.question}"
    reply = "<think>Two hops.</think>" + "\n".join(first.plan)
    right, wrong, invalid = environment.score([train["id"], held_out["id"], train["id"]], [reply, reply, "Who is #7?"])
    assert right.total == 1 > wrong.total > invalid.total == 0
    for key, message in (("1", "several questions"), ("2", "no question")):
        with pytest.raises(InputError, match=message):
            environment.score([key], [reply])


def test_each_row_reports_the_recall_of_the_ranking_that_its_predictions_keep(run):
    for row, found in results(run)["sets"]["eval"]["rows"].items():
        lines = read_lines(run / f"predictions/eval/{row}.jsonl")
        assert all(set(passage) == {"id", "title"} for line in lines for passage in line["ranking"])
        for depth in (2, 5):
            first = [{passage["id"] for passage in line["ranking"][:depth]} for line in lines]
            shares = [
                len(ids & set(line["supports"])) / len(line["supports"]) for ids, line in zip(first, lines, strict=True)
            ]
            assert found[f"recall_at_{depth}"] == pytest.approx(fmean(shares))
    assert found["recall_at_5"] > 0


@pytest.mark.parametrize(("weight", "shared"), [pytest.param(0, True, marks=pytest.mark.slow), (1, False)])
def test_arms_share_rl_unless_a_term_needs_the_executor(weight, shared, tiny_folder, tmp_path):
    terms = ["+reward.terms.structure={_target_:rewards.Weighted,term:{_target_:rewards.Structure}}"]
    terms += ["reward.terms.answer.weight=0", *CONTEXT_TERMS[1:] * weight]
    models = [f"{role}.model={tiny_folder('llama')}" for role in ("planner", "executor")]
    quick = ["rl.steps=1", "rl.questions=2", "rl.samples=2", "evaluation.blame=false", "planner.max_new_tokens=8"]
    sizes = [text for text in SMALL if not text.startswith(("rl.steps", "executor.passages"))]
    arguments = [*sizes, *models, *quick, *terms, "executor.passages=1,2", "--jobs", "1", f"out={tmp_path}"]
    assert main(["compare", *arguments]) == 0
    first, second = (RunFolder(path.parent) for path in sorted(tmp_path.glob("[!.]*/manifest.json")))
    assert ("made_by" in second.manifest()["stages"]["rl"]) == shared
    assert not same_weights(first.model("executor"), second.model("executor"))

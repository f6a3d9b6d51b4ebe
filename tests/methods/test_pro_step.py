"""PRO-Step: verdicts, the rule's labels, the tree search, the PRM as a reward and a scorer, and the recipe."""

from dataclasses import replace

import pytest
from conftest import apex, continuing, indexed, read_lines, results, same_weights
from support.chains import (
    ASTRAY,
    BORN,
    EXAMPLE,
    FILM,
    FIRST,
    PROMPTS,
    QUESTION,
    READING,
    SECOND,
    SETTINGS,
    chain_context,
)
from support.recipes import ASKING, configured, idle, refusal, stages

from apex.agents import Stepwise, StepwisePlanner
from apex.agents.chains import Chain
from apex.analysis.predictions import is_lucky
from apex.core import Completion, Episode, InputError, Plan, Round, State, StepResult, Turn, token_f1
from apex.methods.pro_step import BestOfN, StoredPrm
from apex.methods.pro_step.prm import PrmPrompts, ProcessRewardModel, Verdict
from apex.methods.pro_step.step_cases import agreement, built_cases
from apex.methods.pro_step.step_labels import Critique, Judging, by_judge, by_rule
from apex.methods.pro_step.tree_search import Node, TreeSearch, TreeSettings, sibling_pairs
from apex.models import LanguageModel, TorchEngine
from apex.runs.folder import RunFolder
from apex.training import Demonstration, OptimizerSettings, SftSettings, SftTrainer, fit
from apex.training.gold_chains import OtherRelations
from rewards import Process

FORMAT = PrmPrompts("step {question} {facts} {step} {passages} {answer}", "end {question} {facts} {answer}", 1, 64, 40)
CRITIQUE = Critique("{gives}", "nothing")


def tree_settings(**changes):
    """The paper's settings, which leave out no question and no pair."""
    return configured(TreeSettings, "pro_step_7b", "tree", **changes)


def step(number, text, answer, *passages):
    return StepResult(number, text, answer, (Round(text, passages),), failed=not answer)


def state(*steps, answer=None):
    return State(QUESTION, steps, answer)


ONE, TWO = step(1, FIRST, "Redwood", FILM), step(2, SECOND, "Millwall", BORN)
LUCKY = step(2, ASTRAY, "Millwall", FILM)
"""A step that is not needed, and whose passage does not hold its answer."""
WALKED = [state(ONE), state(ONE, TWO), state(ONE, LUCKY), state(ONE, step(2, SECOND, "Millwall", FILM))]
WALKED += [state(ONE, second, answer="Millwall") for second in (TWO, LUCKY)]


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("Fine. Valid: yes. Grounded: yes.", (True, True)),
        ("Step 1 of 1 says yes.\n**Valid:** no, **grounded:** YES", (False, True)),
        ("It quotes 'Valid: yes. Grounded: yes.' Valid: yes. Grounded: no.", (True, False)),
        ("Valid: yes. Grounded: yes. But then again", None),
        ("Invalid: yes. Grounded: yes.", None),
        ("1", None),
    ],
)
def test_only_the_end_of_a_whole_reply_is_a_verdict(text, verdict):
    found = Verdict.read(Completion(text, Turn("", (), ()), True))
    assert (found and (found.valid, found.grounded)) == verdict
    assert Verdict.read(Completion(text, Turn("", (), ()), False)) is None


@pytest.mark.parametrize(
    ("case", "verdict"),
    [
        (state(ONE), (True, True)),
        (state(step(1, "Starborn's director?", "Redwood", FILM)), (True, True)),
        (state(step(1, FIRST, "Redwood", BORN)), (True, False)),
        (state(step(1, FIRST, "Starborn", FILM)), (True, False)),
        (state(step(1, FIRST, "", BORN)), (True, False)),
        (state(step(1, FIRST, "", BORN), replace(ONE, number=2)), (True, True)),
        (state(replace(TWO, number=1)), (False, True)),
        (state(ONE, replace(ONE, number=2)), (False, True)),
        (state(ONE, LUCKY), (False, False)),
        (state(ONE, TWO, answer="Millwall"), (True, True)),
        (state(ONE, TWO, answer="Redwood"), (True, False)),
        (state(ONE, answer="Millwall"), (False, False)),
        (state(step(1, FIRST, "Starborn", FILM), TWO), None),
    ],
)
def test_a_step_is_good_only_if_it_is_due_and_its_evidence_gave_its_answer(case, verdict):
    found = by_rule(EXAMPLE, case, CRITIQUE, FORMAT)
    assert (found and (found.valid, found.grounded)) == verdict


def test_a_critique_names_no_answer_that_the_prm_was_not_shown():
    def said(*passages):
        return by_rule(EXAMPLE, state(ONE, step(2, SECOND, "Starborn", *passages)), CRITIQUE, FORMAT).critique

    assert (said(BORN), said(BORN, FILM)) == ("Millwall", "nothing")


@pytest.mark.parametrize(("answer", "right"), [("Farewell to Nowhere", False), ("Farewell to Sunman (film)", True)])
def test_an_answer_may_have_a_word_more_but_not_another_word(answer, right):
    example = replace(EXAMPLE, answers=("Farewell to Sunman",))
    assert by_rule(example, state(ONE, TWO, answer=answer), CRITIQUE, FORMAT).good == right


def test_a_right_answer_is_lucky_unless_all_its_evidence_was_seen():
    example, episode = replace(EXAMPLE, supports=(FILM, BORN)), Episode(QUESTION, None, answer="Millwall")
    assert is_lucky(example, replace(episode, steps=(ONE, LUCKY)))
    assert not is_lucky(example, replace(episode, steps=(ONE, TWO)))
    assert not is_lucky(example, replace(episode, steps=(ONE,), own_passages=(BORN,)))
    assert not is_lucky(example, replace(episode, steps=(ONE,), answer="Redwood"))


@pytest.fixture(scope="module")
def engine(tiny_folder):
    """Planner, reader and PRM in one. After the first step it mostly goes astray, and is then right by luck."""
    model, render = LanguageModel.load(str(tiny_folder("llama")), "cpu"), PROMPTS.render
    pairs = [(render(PROMPTS.next, state()), FIRST), (render(PROMPTS.stop, state(ONE)), "no")]
    pairs += [(render(PROMPTS.next, state(ONE)), text) for text in (SECOND, SECOND, ASTRAY, ASTRAY, ASTRAY)]
    pairs += [(render(PROMPTS.stop, state(ONE, second)), "yes") for second in (TWO, LUCKY)]
    pairs += [(READING.read.format(passages=s.passages[0].text, step=s.text), s.answer) for s in (ONE, TWO, LUCKY)]
    prompts = FORMAT.render(WALKED, model.codec)
    pairs += [
        (p, by_rule(EXAMPLE, case, CRITIQUE, FORMAT).render()) for (p, _), case in zip(prompts, WALKED, strict=True)
    ]
    settings = SftSettings(
        OptimizerSettings(8e-3, 10, micro_batch_tokens=4096), epochs=220, batch_size=len(pairs), decay=True
    )
    trainer = SftTrainer(model, [Demonstration(*pair) for pair in pairs], [], settings)
    fit(trainer, trainer.schedule)
    return TorchEngine(model)


@pytest.fixture
def prm(engine):
    return ProcessRewardModel(engine, FORMAT)


@pytest.fixture
def context(engine, prm, tmp_path):
    prm.save(tmp_path)
    return replace(
        chain_context(engine, indexed([FILM, BORN], tmp_path)), model={"prm": (engine, tmp_path)}.__getitem__
    )


def test_the_prm_rejects_a_right_answer_that_has_no_evidence(prm):
    verdicts = [verdict for verdict, _ in prm.review(WALKED)]
    assert [verdict.good for verdict in verdicts] == [True, True, False, False, True, False]
    assert verdicts[3] == Verdict("nothing", valid=True, grounded=False)


def test_no_prompt_of_the_prm_or_the_judge_holds_a_gold_answer(engine, monkeypatch):
    seen, generate, wrong = [], engine.generate, [state(ONE), state(ONE, answer="Redwood")]
    monkeypatch.setattr(engine, "generate", lambda prompts, *rest: seen.extend(prompts) or generate(prompts, *rest))
    ProcessRewardModel(engine, FORMAT).review(wrong)
    assert by_judge(wrong, engine, FORMAT, Judging("{case}", 40))[0] == Verdict("Redwood", True, True)
    assert len(seen) == 4 and not any("Millwall" in prompt for prompt in seen)


def test_built_cases_get_the_labels_that_they_were_made_for(context):
    other = OtherRelations([replace(EXAMPLE, plan=Plan((FIRST, "Who taught #1?")))])
    cases = [
        c for seed in range(40) for c in built_cases([EXAMPLE], other, context.environment, SETTINGS.options, seed)
    ]
    labelled = [(case, by_rule(EXAMPLE, case.state, CRITIQUE, FORMAT)) for case in cases]
    assert {case.kind for case in cases} == {
        "gold",
        "wrong_step",
        "astray",
        "wrong_answer",
        "early_answer",
        "no_evidence",
    }
    assert all(label.good == (case.kind == "gold") for case, label in labelled)
    found = agreement(labelled, [Verdict("", True, True)] * len(cases))
    assert (found["all"]["balanced_accuracy"], found["gold"]["passed"], found["no_evidence"]["rejected"]) == (0.5, 1, 0)


def grown(context, prm, **changes):
    settings = tree_settings(iterations=12, branching=2, samples=16, depth=4, temperature=0.7, **changes)
    search = TreeSearch(context.stepwise(), context.environment, prm, settings)
    (root,) = search.grow([QUESTION], [lambda answer: token_f1(answer, ["Millwall"])], seed=0)
    return root, settings


def test_the_prm_tells_a_lucky_step_from_its_sound_sibling_and_outcomes_alone_cannot(context, prm):
    root, settings = grown(context, prm)
    ((chosen, rejected),) = sibling_pairs(root, settings)
    assert (chosen.chain.state.steps, rejected.chain.state.steps) == ((ONE, TWO), (ONE, LUCKY))
    assert (chosen.value(settings), rejected.value(settings)) == pytest.approx((0.9**3 + 0.3, 0.9**3))
    assert [turn.prompt_ids for turn in chosen.turns] == [turn.prompt_ids for turn in rejected.turns]
    assert len(chosen.turns) == 2 and root.visits == 13
    assert not sibling_pairs(root, replace(settings, min_f1_gap=0.2))
    assert not sibling_pairs(*grown(context, None))


def test_a_sub_question_that_is_cut_off_is_no_step_of_a_tree(context, engine):
    stepwise = StepwisePlanner(engine, replace(SETTINGS, max_new_tokens=2))
    (root,) = TreeSearch(stepwise, context.environment, None, tree_settings(iterations=2, branching=2)).grow(
        [QUESTION], [lambda _: 1.0], seed=0
    )
    assert root.children and not any(node.turns for node in root.walk())


def test_a_solved_question_may_be_passed_over_and_a_rejected_step_never_chosen(context):
    search = TreeSearch(
        context.stepwise(), context.environment, None, tree_settings(iterations=2, branching=2, solved_share=0)
    )
    solved, failed = search.grow([QUESTION] * 2, [lambda _: 1.0, lambda _: 0.0], seed=0)
    assert not solved.children and failed.children
    for good, pairs in ((True, 1), (None, 1), (False, 0)):
        root = Node(Chain(state()), children=[Node(Chain(state(ONE)), 1, good, outcomes=[(f1, 2)]) for f1 in (1, 0)])
        assert len(sibling_pairs(root, tree_settings(good_only=True))) == pairs


def test_a_value_weighs_outcomes_by_their_visits_and_leaves_inner_labels_out():
    node = Node(Chain(state(ONE)), 1, good=True, total=99, outcomes=[(1.0, 2), (1.0, 2), (0.5, 3)])
    assert node.value(tree_settings()) == pytest.approx((2 * 0.81 + 0.5 * 0.729) / 3 + 0.3)


def test_best_of_n_takes_the_chain_with_evidence_and_pays_for_all(context):
    (greedy,), (best,) = (method.answer([QUESTION], context) for method in (Stepwise(), BestOfN(8)))
    assert (greedy.steps, best.steps) == ((ONE, LUCKY), (ONE, TWO)) and best.cost.calls > 8 * greedy.cost.calls


def test_a_stored_prm_is_a_reward_term(prm, engine, tmp_path):
    with pytest.raises(InputError, match="holds no PRM"):
        StoredPrm(str(tmp_path))
    engine.model.save(folder := tmp_path / "prm")
    prm.save(folder)
    episodes = [Episode(QUESTION, EXAMPLE.plan, steps=(ONE, second), answer="Millwall") for second in (TWO, LUCKY)]
    term = Process(StoredPrm(str(folder), "cpu"))
    assert term.score([EXAMPLE] * 3, [*episodes, Episode(QUESTION, None)]) == pytest.approx([1, 1 / 3, 0])
    assert term.score_steps([EXAMPLE] * 2, episodes) == [[1, 1], [1, 0]]


def test_pro_step_trains_a_prm_and_a_planner_and_lends_the_prm(train, tmp_path, capsys):
    sizes = ("tree.questions=4", "tree.iterations=4", "tree.margin=1e-9", "tree.min_f1=0", "evaluation.blame=false")
    prm = ("prm.prompts.max_new_tokens=32", "prm.critique.line=ok", "prm.sft.share=0.5", "prm.sft.epochs=6")
    out = train("pro_step", *ASKING, *sizes, *prm, "prm.sft.optimizer.learning_rate=1e-2")
    found, done = results(out), stages(out)
    assert "lucky" in found["sets"]["eval"]["differences"]["pro_step - warm_start"]
    assert found["prm"]["cases"]["all"]["bad"] and "prm: questions" in (out / "report.html").read_text()
    pairs = [pair for line in read_lines(out / "pairs.jsonl") for pair in line["pairs"]]
    assert len(pairs) == done["dpo"]["pairs"] and all(p["chosen"]["value"] > p["rejected"]["value"] for p in pairs)
    assert same_weights(out / "models/warm_start", out / "models/planner") == (not pairs)
    assert apex("eval", f"run={out}", "method=best_of_n", "method.agent.samples=2", f"out={tmp_path / 'best'}") == 0
    rows = results(tmp_path / "best")["sets"]["eval"]["rows"] | found["sets"]["eval"]["rows"]
    assert rows["best_of_n"]["tokens"] > rows["pro_step"]["tokens"]
    assert apex("export", out, "--out", tmp_path / "models") == 0
    term = {"_target_": "rewards.Weighted", "term._target_": "rewards.Process"}
    term |= {"term.judge._target_": "apex.methods.pro_step.StoredPrm", "term.judge.model": tmp_path / "models/prm"}
    rl = ("rl.steps=1", "rl.questions=2", "rl.samples=2", "rl.validate_every=0", "evaluation.blame=false")
    lent = train("stepwise", *continuing(out), *rl, *(f"+reward.terms.process.{k}={v}" for k, v in term.items()))
    assert "reward/process" in RunFolder(lent).read_metrics()[-1]
    leaking = (
        "data=small_world",
        "credit=isolated",
        "reward=process",
        f"reward.terms.process.term.judge.model={out}",
    )
    assert apex("train", *leaking, f"out={tmp_path / 'no'}") == 2
    assert "judge must not see" in capsys.readouterr().err and not (tmp_path / "no").exists()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("experiment=pro_step credit=isolated", "PRO-Step is not"),
        ("experiment=pro_step prm=null prm_judge=torch prm_judge.model=m", "prm_judge: no stage of this run reads it"),
        ("experiment=pro_step algorithm=more_sft", "dpo replaces the stage rl"),
        ("experiment=stepwise method=pro_step", "trained with `tree`; train with experiment=pro_step"),
        ("experiment=pro_step tree.branching=1", "tree.branching must be 2 or more"),
        ("experiment=pro_step prm.prompts.step=x", "prm.prompts.step must contain"),
        ("experiment=stepwise method=best_of_n", "train with experiment=pro_step"),
        ("method=best_of_n", "train with experiment=pro_step"),
        ("prm=t5", "use experiment=pro_step"),
        ("reward=process reward.terms.process.term.judge.model=nowhere", "judge.model: cannot load the model"),
    ],
)
def test_a_recipe_that_lacks_its_parts_is_refused_before_anything_is_written(overrides, message, tmp_path, capsys):
    assert message in refusal(overrides, tmp_path, capsys)


@pytest.mark.parametrize(
    ("overrides", "warned"),
    [
        ("experiment=pro_step algorithm=dapo rl.steps=0 dpo.beta=1", ["algorithm, rl.steps"]),
    ],
)
def test_an_override_that_the_recipe_does_not_train_by_is_named(overrides, warned):
    assert idle(overrides) == warned

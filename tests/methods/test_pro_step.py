"""PRO-Step's parts: verdicts, the rule's labels, the tree search, step DPO, and the PRM as a reward and a scorer."""

import math
from dataclasses import replace
from functools import partial

import pytest
import torch
from conftest import indexed
from test_chains import ASTRAY, BORN, EXAMPLE, FILM, FIRST, PROMPTS, QUESTION, READING, SECOND, SETTINGS
from test_training import weights

from apex.agents import (
    BestOfN,
    ExecutorSettings,
    MethodContext,
    PrmPrompts,
    ProcessRewardModel,
    SearchExecutor,
    Stepwise,
    StepwisePlanner,
)
from apex.agents.chains import Chain
from apex.analysis.predictions import is_lucky
from apex.core import Completion, Episode, InputError, Plan, Round, State, StepResult, Turn, token_f1
from apex.methods.pro_step.prm import Verdict
from apex.methods.pro_step.step_cases import agreement, built_cases
from apex.methods.pro_step.step_labels import Critique, Judging, by_judge, by_rule
from apex.methods.pro_step.tree_search import Node, TreeSearch, TreeSettings, sibling_pairs
from apex.models import LanguageModel, TorchEngine
from apex.training import (
    Checkpoints,
    Demonstration,
    DpoSettings,
    DpoTrainer,
    OptimizerSettings,
    Preference,
    SftSettings,
    SftTrainer,
    StoredPrm,
    fit,
)
from apex.training.gold_chains import OtherRelations
from apex.training.losses import dpo_loss
from envs import InlinePool, SearchEnvironment
from rewards import Process

FORMAT = PrmPrompts("step {question} {facts} {step} {passages} {answer}", "end {question} {facts} {answer}", 1, 64, 40)
CRITIQUE = Critique("{gives}", "nothing")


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
def context(engine, tmp_path):
    retriever = indexed([FILM, BORN], tmp_path)
    settings = ExecutorSettings(READING, 1, 1, max_new_tokens=8, recall_from=0, compose=False)
    environment = SearchEnvironment(InlinePool(partial(SearchExecutor, engine, settings), lambda: retriever))
    return MethodContext(
        environment,
        stepwise=partial(StepwisePlanner, engine, SETTINGS),
        prm=partial(ProcessRewardModel, engine, FORMAT),
    )


def test_the_prm_rejects_a_right_answer_that_has_no_evidence(context):
    verdicts = [verdict for verdict, _ in context.prm().review(WALKED)]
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
    settings = TreeSettings(12, 2, 16, 4, 0.7, **changes)
    search = TreeSearch(context.stepwise(), context.environment, prm, settings)
    (root,) = search.grow([QUESTION], [lambda answer: token_f1(answer, ["Millwall"])], seed=0)
    return root, settings


def test_the_prm_tells_a_lucky_step_from_its_sound_sibling_and_outcomes_alone_cannot(context):
    root, settings = grown(context, context.prm())
    ((chosen, rejected),) = sibling_pairs(root, settings)
    assert (chosen.chain.state.steps, rejected.chain.state.steps) == ((ONE, TWO), (ONE, LUCKY))
    assert (chosen.value(settings), rejected.value(settings)) == pytest.approx((0.9**3 + 0.3, 0.9**3))
    assert [turn.prompt_ids for turn in chosen.turns] == [turn.prompt_ids for turn in rejected.turns]
    assert len(chosen.turns) == 2 and root.visits == 13
    assert not sibling_pairs(root, replace(settings, min_f1_gap=0.2))
    assert not sibling_pairs(*grown(context, None))


def test_a_sub_question_that_is_cut_off_is_no_step_of_a_tree(context, engine):
    stepwise = StepwisePlanner(engine, replace(SETTINGS, max_new_tokens=2))
    (root,) = TreeSearch(stepwise, context.environment, None, TreeSettings(2, 2)).grow(
        [QUESTION], [lambda _: 1.0], seed=0
    )
    assert root.children and not any(node.turns for node in root.walk())


def test_a_solved_question_may_be_passed_over_and_a_rejected_step_never_chosen(context):
    search = TreeSearch(context.stepwise(), context.environment, None, TreeSettings(2, 2, solved_share=0))
    solved, failed = search.grow([QUESTION] * 2, [lambda _: 1.0, lambda _: 0.0], seed=0)
    assert not solved.children and failed.children
    for good, pairs in ((True, 1), (None, 1), (False, 0)):
        root = Node(Chain(state()), children=[Node(Chain(state(ONE)), 1, good, outcomes=[(f1, 2)]) for f1 in (1, 0)])
        assert len(sibling_pairs(root, TreeSettings(good_only=True))) == pairs


def test_a_value_weighs_outcomes_by_their_visits_and_leaves_inner_labels_out():
    node = Node(Chain(state(ONE)), 1, good=True, total=99, outcomes=[(1.0, 2), (1.0, 2), (0.5, 3)])
    assert node.value(TreeSettings()) == pytest.approx((2 * 0.81 + 0.5 * 0.729) / 3 + 0.3)


def test_best_of_n_takes_the_chain_with_evidence_and_pays_for_all(context):
    (greedy,), (best,) = (method.answer([QUESTION], context) for method in (Stepwise(), BestOfN(8)))
    assert (greedy.steps, best.steps) == ((ONE, LUCKY), (ONE, TWO)) and best.cost.calls > 8 * greedy.cost.calls


def test_a_stored_prm_is_a_reward_term(context, engine, tmp_path):
    with pytest.raises(InputError, match="holds no PRM"):
        StoredPrm(str(tmp_path))
    engine.model.save(folder := tmp_path / "prm")
    context.prm().save(folder)
    episodes = [Episode(QUESTION, EXAMPLE.plan, steps=(ONE, second), answer="Millwall") for second in (TWO, LUCKY)]
    term = Process(StoredPrm(str(folder), "cpu"))
    assert term.score([EXAMPLE] * 3, [*episodes, Episode(QUESTION, None)]) == pytest.approx([1, 1 / 3, 0])
    assert term.score_steps([EXAMPLE] * 2, episodes) == [[1, 1], [1, 0]]


PAIRS = [
    Preference((Turn("", (5, n), (9,)), Turn("", (6, n), (20, 21, 0))), (Turn("", (5, n), (8,)),))
    for n in range(10, 15)
]


def test_the_dpo_loss_is_the_formula():
    found = dpo_loss(torch.tensor([[-1.0, -5.0]]), torch.tensor([[-2.0, -3.0]]), 0.1, 0.5)
    assert found.item() == pytest.approx(math.log(1 + math.exp(-0.3)) + 0.5)


@pytest.mark.parametrize("family", ["llama", "t5"])
def test_dpo_starts_level_parts_the_pairs_and_does_not_depend_on_micro_batches(tiny, family):
    lines = []
    for tokens in (6, 1000):
        trainer = DpoTrainer(
            tiny(family), PAIRS, DpoSettings(OptimizerSettings(1e-3, micro_batch_tokens=tokens), epochs=6, batch_size=5)
        )
        lines.append([trainer.step(number) for number in range(1, 7)])
    first, *_, last = lines[0]
    assert first["loss"] == pytest.approx(math.log(2), abs=1e-5) and first["grad_norm"] > 0
    assert last["accuracy"] == 1 and last["chosen"] > 0 > last["rejected"]
    assert lines[1][0]["grad_norm"] == pytest.approx(first["grad_norm"], rel=1e-4)


def test_dpo_resumed_keeps_its_first_reference(tiny, tmp_path):
    def trained(steps, folder):
        trainer = DpoTrainer(
            model := tiny("llama"), PAIRS, DpoSettings(OptimizerSettings(1e-2), epochs=2, batch_size=2)
        )
        fit(trainer, replace(trainer.schedule, steps=steps), Checkpoints(tmp_path / folder, 2))
        return weights(model)

    trained(2, "stopped")
    assert torch.equal(trained(5, "stopped"), trained(5, "straight"))

"""DecisionRank: its losses, its training, and its recipe from end to end."""

import math
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch
from conftest import indexed, results, same_weights
from support.recipes import refusal, stages

from apex.agents.choosing import choose
from apex.core import Passage
from apex.methods.decision_rank.listwise import DecisionRank, GenerativeRank, ListFormat
from apex.methods.decision_rank.losses import on_policy_loss, ranknet_loss
from apex.methods.decision_rank.training import GoldList, Ranked, RankTrainer, for_training
from apex.models import TorchEngine
from apex.training import Demonstration, OptimizerSettings, SftSettings, SftTrainer, fit

LISTS = ListFormat("{passages}\n{query}", "{id} {passage}", depth=3, max_passage_tokens=100)
PASSAGES = [Passage(str(n), "", text) for n, text in enumerate(("red town", "red river", "red road", "red film"))]


def test_ranknet_weighs_each_pair_by_the_teachers_ranks():
    scores, ranks = [0.3, -1.0, 2.0], [2, 1, 3]
    pairs = [(i, j) for i in range(3) for j in range(3) if ranks[i] < ranks[j]]
    weights = [1 / math.log2(1 + ranks[i]) - 1 / math.log2(1 + ranks[j]) for i, j in pairs]
    expected = np.average([math.log1p(math.exp(scores[j] - scores[i])) for i, j in pairs], weights=weights)
    assert ranknet_loss(torch.tensor([scores]), torch.tensor([ranks])).item() == pytest.approx(expected)


def test_the_on_policy_term_is_a_kl_over_the_passages_not_yet_picked():
    scores, teacher = torch.tensor([2.0, 0.5, -1.0]), torch.randn(3, 3, generator=torch.Generator().manual_seed(0))
    sides = [[torch.distributions.Categorical(logits=side[t:]) for side in (scores, teacher[t])] for t in range(3)]
    expected = sum(torch.distributions.kl_divergence(*pair) for pair in sides) / 3
    assert on_policy_loss(scores[None], teacher[None]).item() == pytest.approx(expected.item())
    assert on_policy_loss(scores[None], scores.expand(1, 3, 3) + 5).item() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(("text", "order"), [("C A B", [2, 0, 1]), ("B B Z?", [1, 0, 2]), ("", [0, 1, 2])])
def test_any_reply_is_an_order(text, order):
    assert LISTS.parse(text, 3) == order


def test_ndcg_counts_the_first_evidence_and_training_lists_move_it():
    own = GoldList("q", tuple(PASSAGES[:3]), frozenset({"0", "2"}))
    assert [own.ndcg(order) for order in ([0, 1, 2], [1, 2, 0])] == [1, 1 / math.log2(3)]
    single, lacking = replace(own, evidence=frozenset({"0"})), replace(own, evidence=frozenset({"9"}))
    assert replace(own, evidence=frozenset({"2"})).ndcg([1, 0]) == 1 / 2
    kept = for_training([single, lacking, replace(single, passages=single.passages[:2])] * 30, 3, 1.0, 0)
    assert len(kept) == 30 and {each.order[0] for each in kept} == {0, 1, 2}


@pytest.mark.parametrize(("family", "weight"), [("t5", 0.1), ("llama", 0)])
def test_the_student_learns_the_teachers_order_in_one_pass(tiny, tmp_path, family, weight):
    retriever, orders = indexed(PASSAGES, tmp_path), {"red one": (2, 0, 1), "red two, I say": (1, 2, 0)}
    lists = [(query, [hit.passage for hit in retriever.search([query], 4)[0]]) for query in orders]
    teacher, student = TorchEngine(tiny("llama")), TorchEngine(tiny(family))
    prompts = [p for p, _ in LISTS.prompts([(query, passages[:3]) for query, passages in lists], teacher)]
    settings = SftSettings(OptimizerSettings(3e-3), epochs=80, batch_size=2)
    ranked = list(map(Ranked, prompts, orders.values()))
    shown = [Demonstration(each.prompt, LISTS.render(each.order, LISTS.separator(teacher))) for each in ranked]
    fit(trainer := SftTrainer(teacher.model, shown, [], settings), trainer.schedule)
    fit(trainer := RankTrainer(student.model, teacher, ranked, LISTS, settings, weight), trainer.schedule)
    expected = [[passages[i] for i in (*orders[query], 3)] for query, passages in lists]
    for ranker in (GenerativeRank(teacher, LISTS), DecisionRank(student, LISTS)):
        *found, (nothing, free) = ranker.search([*orders, "zzz"], 4, retriever)
        assert [[hit.passage for hit in hits] for hits, _ in found] == expected
        assert [cost.calls for _, cost in found] == [1, 1] and not nothing and not free.calls


def test_the_students_gradient_does_not_depend_on_its_micro_batches(tiny):
    ranked = [Ranked(f"list {'of ' * n}", tuple(Random(n).sample(range(3), 3))) for n in range(4)]
    lines = []
    for tokens in (1, 4096):
        settings = SftSettings(OptimizerSettings(1e-3, micro_batch_tokens=tokens), batch_size=4)
        lines.append(RankTrainer(tiny("llama"), TorchEngine(tiny("gpt2")), ranked, LISTS, settings).step(1))
    assert lines[0] == pytest.approx(lines[1], rel=1e-3) and lines[0]["on_policy"] > 0


def test_the_teacher_is_forced_along_the_students_own_order(tiny):
    student, teacher, prompt = TorchEngine(tiny("llama")), TorchEngine(tiny("gpt2")), "list of three"
    ((scores, _),) = choose(student, [prompt], [LISTS.ids])
    order, kls = sorted(range(3), key=scores.__getitem__, reverse=True), []
    for t in range(3):
        texts = [LISTS.render([*order[:t], last], LISTS.separator(teacher)) for last in order[t:]]
        forced = [reply.turn.logprobs[t] for reply in teacher.score([prompt] * len(texts), texts)]
        own, taught = (torch.tensor(side).log_softmax(0) for side in ([scores[i] for i in order[t:]], forced))
        kls.append((own.exp() * (own - taught)).sum().item())
    ranked, settings = [Ranked(prompt, tuple(order[::-1]))], SftSettings(OptimizerSettings(1e-3), batch_size=1)
    line = RankTrainer(student.model, teacher, ranked, LISTS, settings).step(1)
    assert line["on_policy"] == pytest.approx(np.mean(kls), rel=1e-2)


def test_rerankers_count_the_passages_that_they_cut(tiny):
    engine, long = TorchEngine(tiny("llama")), Passage("9", "", "red " * 200)
    for ranker in (DecisionRank(engine, LISTS), GenerativeRank(engine, LISTS)):
        assert ranker.rank([("red", [long, PASSAGES[0], long])])[0][1].cut_passages == 2


def test_decision_rank_trains_teacher_and_student_and_measures_them(train):
    rows = (
        "+evaluation.rows.sifted.agent._target_=apex.agents.GoldPlan",
        "+evaluation.rows.sifted.sieve=ranker",
        "+evaluation.rows.sifted.planner=null",
    )
    models = ("ranking.teacher.model={}", "ranking.student.model=null")
    out = train("decision_rank", *models, *rows, "ranking.lists.depth=3", "ranking.check_steps=4")
    found = results(out)
    assert list(found["rerankers"]["rows"]) == ["retriever", "teacher", "decision_rank", "cross_encoder"]
    assert all(stages(out)[name]["steps"] for name in ("rank_teacher", "ranker"))
    assert not same_weights(out / "models/rank_teacher", out / "models/ranker")
    plain, *_ = orders = found["rerankers"]["rows"].values()
    assert [row["gain"] for row in orders] == pytest.approx([row["ndcg"] - plain["ndcg"] for row in orders])
    rows = found["sets"]["eval"]["rows"]
    assert {"single_shot", "decision_rank"} <= rows.keys() and rows["sifted"]["calls"] > rows["gold_plan"]["calls"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("method=decision_rank", "needs the sieve ranker"),
        ("experiment=decision_rank ranking.lists.depth=40", "ranking.lists.depth must be from 2 to 26"),
    ],
)
def test_a_recipe_that_lacks_its_parts_is_refused_before_anything_is_written(overrides, message, tmp_path, capsys):
    assert message in refusal(overrides, tmp_path, capsys)

import math
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from apex.config.compose import compose
from apex.config.targets import factory
from apex.core import Episode, Example, GoldStep, InputError, Passage, Plan, Round, StepResult
from apex.core.data import RUN_NEEDS
from apex.core.evidence import EvidenceFinder
from rewards import (
    Answer,
    Cosine,
    Format,
    HungarianMatcher,
    Linear,
    MatchingF1,
    PlanQuality,
    Scheme,
    Semantic,
    Sigmoid,
    StrictMatcher,
    Structure,
    Subgoal,
    SubgraphMatcher,
    Weighted,
)
from rewards.graphs import common_subgraph, edit_distance

GOLD = ("Who directed Solaris?", "Where was #1 born?")
EXAMPLE = Example("1", "Q?", ("Zavrazhye",), Plan(GOLD), (GoldStep("Andrei Tarkovsky"), GoldStep("Zavrazhye")))


def episode(steps, answers=()):
    results = tuple(StepResult(n, "", answer) for n, answer in enumerate(answers, 1))
    return Episode("Q?", Plan(steps) if steps else None, steps=results, answer=answers[-1] if answers else "")


def score(term, steps, answers=(), example=EXAMPLE):
    return term.score([example], [episode(steps, answers)])[0]


def graphs(most):
    def of_size(size):
        return st.tuples(*(st.sets(st.integers(0, n - 1)).map(tuple) if n else st.just(()) for n in range(size)))

    return st.integers(1, most).flatmap(of_size)


def digraph(parents):
    graph = nx.DiGraph([(parent, child) for child, row in enumerate(parents) for parent in row])
    graph.add_nodes_from(range(len(parents)))
    return graph


@given(graphs(5), graphs(4))
def test_the_edit_distance_equals_networkx(a, b):
    assert edit_distance(a, b) == edit_distance(b, a) == nx.graph_edit_distance(digraph(a), digraph(b))


@given(graphs(4), graphs(4))
def test_the_common_subgraph_is_common_and_as_large_as_any(a, b):
    pairs = common_subgraph(a, b, np.zeros((len(a), len(b)), dtype=np.float32))
    assert all((i in a[k]) == (j in b[m]) for i, j in pairs for k, m in pairs)
    subsets = ([n for n in range(len(a)) if bits >> n & 1] for bits in range(1, 2 ** len(a)))
    fits = (
        s for s in subsets if nx.isomorphism.DiGraphMatcher(digraph(b), digraph(a).subgraph(s)).subgraph_is_isomorphic()
    )
    assert len(pairs) == max(map(len, fits))


def test_huge_graphs_end_with_an_upper_bound():
    chain = ((), *((n,) for n in range(39)))
    tangle = tuple(tuple(range(n % 3, n, 3)) for n in range(40))
    assert edit_distance(chain, chain) == 0
    assert edit_distance(chain, tangle) >= sum(map(len, tangle)) - 39


def test_structure_and_matching_f1_follow_their_formulas(minilm):
    matching = MatchingF1(HungarianMatcher(minilm))
    extra = (*GOLD, "What colour is the sky over #2?")
    assert [score(matching, steps) for steps in (GOLD, GOLD[:1], extra, None)] == pytest.approx([1, 2 / 3, 4 / 5, 0])
    assert [score(Structure(), steps) for steps in (GOLD, GOLD[:1], None)] == [1, math.exp(-2), 0]


def test_semantic_and_subgoal_divide_by_the_gold_steps_and_give_partial_credit(minilm):
    matcher = SubgraphMatcher(minilm)
    assert score(Semantic(matcher), GOLD[:1]) == pytest.approx(0.5)
    assert score(Subgoal(matcher), GOLD, ("Tarkovsky", "Moscow")) == pytest.approx(2 / 3 / 2)
    assert (
        score(Subgoal(matcher), ("Who sang it?", GOLD[0], "Where was #2 born?"), ("x", "Andrei Tarkovsky", "Zavrazhye"))
        == 1
    )


def test_plan_quality_prefers_a_right_plan_in_other_words_to_wrong_ones(minilm):
    quality = PlanQuality(StrictMatcher(minilm))
    reworded = score(quality, ("Who was the director of Solaris?", "In which place was #1 born?"))
    assert score(quality, GOLD) == pytest.approx(1, abs=1e-5)
    assert score(quality, ("Who?", "What is #1?")) < 0.1 * reworded
    assert score(quality, ("Which river flows through Oslo?", "How long is #1?")) < 0.1 * reworded
    assert score(quality, (GOLD[0], "Where did #1 die?")) < reworded


def test_independent_steps_may_come_in_any_order(minilm):
    gold = Plan(("Who wrote Emma?", "Who directed Solaris?", "Where was #1 born?", "Did #2 visit #3?"))
    swapped = ("Who directed Solaris?", "Who wrote Emma?", "Where was #2 born?", "Did #1 visit #3?")
    assert score(PlanQuality(StrictMatcher(minilm)), swapped, example=replace(EXAMPLE, plan=gold)) == pytest.approx(
        1, abs=1e-5
    )


@pytest.mark.parametrize("step", [0, 100, 180, 200])
def test_annealing_is_globalrags_and_scales_with_the_run(step):
    assert Sigmoid()(step, 200) == pytest.approx(1 / (1 + math.exp((step - 180) / 10)))
    assert Sigmoid()(step // 10, 20) == pytest.approx(Sigmoid()(step, 200))


def test_the_globalrag_scheme_is_the_papers_formula():
    spec = compose(["reward=globalrag"])["reward"]
    for term in ("semantic", "subgoal"):
        spec["terms"][term]["term"]["matcher"]["encoder"]["model"] = "intfloat/e5-small-v2"
    scheme = factory("reward", spec)()
    assert scheme.terms["semantic"].term.matcher is scheme.terms["subgoal"].term.matcher
    (result,) = scheme.score([EXAMPLE], [episode(GOLD, ("Tarkovsky", "Zavrazhye"))], 180, 200)
    assert result.total == pytest.approx(0.5 * (0.1 + 0.5 + 0.5 + 0.5 * 5 / 6) + 1, abs=1e-5)


def test_a_term_without_its_label_or_evidence_is_left_out_and_counted():
    scheme = Scheme({"format": Weighted(Format()), "structure": Weighted(Structure()), "answer": Weighted(Answer())})
    examples = [EXAMPLE, replace(EXAMPLE, plan=None), replace(EXAMPLE, has_evidence=False)]
    scores = scheme.score(examples, [episode(GOLD, ("x", "Zavrazhye"))] * 3)
    assert [(s.total, s.terms["structure"], s.terms["answer"]) for s in scores] == [
        (3, 1, 1),
        (2, None, 1),
        (2, 1, None),
    ]
    assert scheme.check(examples) == {"format": 0, "structure": 1, "answer": 1}
    assert [bool(scheme.needs(example) & RUN_NEEDS) for example in examples] == [True, True, False]
    with pytest.raises(InputError, match="no term is usable"):
        scheme.check([replace(EXAMPLE, plan=None, has_evidence=False)])


def test_a_term_that_returns_nan_is_named():
    class Broken:
        needs = frozenset()

        def score(self, examples, episodes):
            return [math.nan]

    with pytest.raises(InputError, match="'mine' must return one finite number"):
        Scheme({"mine": Weighted(Broken())}).score([EXAMPLE], [episode(GOLD)])


def test_linear_and_cosine_run_from_start_to_end_and_the_schedule_group_reaches_the_annealed_terms():
    assert [Linear(1, 0.2)(step, 4) for step in (0, 1, 4)] == pytest.approx([1, 0.8, 0.2])
    assert [Cosine()(step, 6) for step in (0, 2, 3, 6)] == pytest.approx([1, 0.75, 0.5, 0])
    for name, factor in (("constant", 1), ("linear", 0.25), ("cosine", 0.146), ("sigmoid", 0.953)):
        weights = factory("reward", compose([f"schedule={name}"])["reward"])().weights(15, 20)
        assert (weights["plan_quality"], weights["answer"]) == pytest.approx((factor, 1), abs=1e-3)


def test_no_gold_plans_pays_for_answer_and_evidence_and_a_miss_still_beats_an_invalid_plan():
    scheme = factory("reward", compose(["reward=no_gold_plans"])["reward"])()
    supports, chunk = (Passage.of("A", "One."), Passage.of("B", "Two.")), Passage("7", "A", "One, chunked anew.")
    example = replace(EXAMPLE, plan=None, steps=(), supports=supports)
    example = EvidenceFinder([chunk, supports[1]], [example], pooled=False).locate(example)
    found = StepResult(1, "", "Zavrazhye", (Round("", (chunk,)),) * 4)
    right = Episode("Q?", Plan(GOLD), steps=(found,), answer="Zavrazhye")
    long_miss = Episode("Q?", Plan(GOLD * 3), steps=(StepResult(1, "", "", (Round("", ()),) * 12),))
    scores = scheme.score([example] * 3, [right, long_miss, Episode("Q?", None)])
    assert scores[0].terms == pytest.approx({"answer": 0, "support_recall": 0.5, "thrift": 0.8})
    assert scores[0].total > scores[1].total > scores[2].total == 0
    whole = replace(right, steps=(replace(found, rounds=(Round("", (chunk, supports[1])),)),))
    assert scheme.score([example], [whole])[0].terms["answer"] == 1


def test_each_step_gets_its_own_share_of_the_terms_that_judge_steps(minilm):
    matcher = HungarianMatcher(minilm)
    scheme = Scheme({"f1": Weighted(MatchingF1(matcher)), "sub": Weighted(Subgoal(matcher)), "ok": Weighted(Format())})
    padded = episode(("Why is the sky blue?", GOLD[0], "Where was #2 born?"), ("x", "Andrei Tarkovsky", "Moscow"))
    assert scheme.score_steps([EXAMPLE] * 2, [padded, episode(None)]) == [
        [{"f1": 0, "sub": 0}, {"f1": 1, "sub": 1}, {"f1": 1, "sub": 0}],
        [],
    ]


@pytest.mark.parametrize("needs", [None, {"gold_plan"}])
def test_a_term_with_unknown_needs_is_told_the_known_ones(needs):
    with pytest.raises(InputError, match="GOLD_PLAN, SUB_ANSWERS"):
        Weighted(type("Mine", (), {"needs": needs, "score": None})())

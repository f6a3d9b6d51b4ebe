# GlobalRAG (arXiv 2510.20548): w_t * (0.1 format + 0.5 structure + 0.5 semantic + 0.5 subgoal) + exact match.
_target_: rewards.Scheme
terms:
  - _target_: rewards.Weighted
    name: format
    weight: 0.1
    schedule: &anneal {_target_: rewards.Sigmoid, midpoint: 0.9, width: 0.05}
    term: {_target_: rewards.Format}
  - _target_: rewards.Weighted
    name: structure
    weight: 0.5
    schedule: *anneal
    term: {_target_: rewards.Structure}
  - _target_: rewards.Weighted
    name: semantic
    weight: 0.5
    schedule: *anneal
    term:
      _target_: rewards.Semantic
      matcher: &matcher
        _target_: rewards.SubgraphMatcher
        encoder: {_target_: apex.models.SentenceEncoder, model: intfloat/e5-base-v2, prefix: "query: "}
  - _target_: rewards.Weighted
    name: subgoal
    weight: 0.5
    schedule: *anneal
    term: {_target_: rewards.Subgoal, matcher: *matcher}
  - _target_: rewards.Weighted
    name: answer
    weight: 1.0
    term: {_target_: rewards.Answer, metric: em}

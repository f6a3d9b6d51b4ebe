# GlobalRAG (arXiv 2510.20548): w_t * (0.1 format + 0.5 structure + 0.5 semantic + 0.5 subgoal) + exact match.
_target_: rewards.Scheme
terms:
  format:
    _target_: rewards.Weighted
    weight: 0.1
    schedule: ${schedule}
    term: {_target_: rewards.Format}
  structure:
    _target_: rewards.Weighted
    weight: 0.5
    schedule: ${schedule}
    term: {_target_: rewards.Structure}
  semantic:
    _target_: rewards.Weighted
    weight: 0.5
    schedule: ${schedule}
    term:
      _target_: rewards.Semantic
      matcher:
        _target_: rewards.SubgraphMatcher
        encoder:
          _target_: apex.models.SentenceEncoder
          model: intfloat/e5-base-v2
          prefix: "query: "
          precision: ${runtime.precision}
  subgoal:
    _target_: rewards.Weighted
    weight: 0.5
    schedule: ${schedule}
    term: {_target_: rewards.Subgoal, matcher: "${reward.terms.semantic.term.matcher}"}
  answer:
    _target_: rewards.Weighted
    weight: 1.0
    term: {_target_: rewards.Answer, metric: em}

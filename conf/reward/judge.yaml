# The final answer alone, as a model behind a server judges it. Set the url and the model of reward.terms.judge.term.engine.
defaults:
  - /engine/http@terms.judge.term.engine
  - _self_

_target_: rewards.Scheme
terms:
  judge:
    _target_: rewards.Weighted
    weight: 1.0
    term:
      _target_: rewards.Judge
      prompt: |-
        Question: {question}
        Right answer: {gold}
        Given answer: {answer}

        Does the given answer mean the same as the right answer? Say yes or no.

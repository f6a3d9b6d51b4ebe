# @package _global_
# DecisionRank between the retriever and the reader, under our planner. The row `planner` has no reranker.
defaults:
  - override /method: decision_rank
  - override /data: planned_world
  - _self_

name: decision_rank
planner: {sft: {share: 0.1}}
executor: {sft: {share: 0.08}}
ranking:
  _target_: apex.methods.decision_rank.RankerTraining
  lists:
    depth: 5
    max_passage_tokens: 100
    prompt: "{passages}\n\nWhich passages answer this, best first: {query}"
    line: "{id}: {passage}"
  moved: 0.7  # the share of training lists whose evidence goes to a random place
  teacher:
    model: google/flan-t5-small  # a hub name, a model folder, or an earlier run
    sft:
      epochs: 1
      share: 0.4  # of the training questions that have gold steps with evidence
      batch_size: 8
      decay: true
      tuning: {lora_rank: 0, lora_alpha: 32.0, embeddings: false}
      optimizer: {learning_rate: 5.0e-4, warmup_steps: 10, micro_batch_tokens: null}
  student:
    model: null  # a hub name, a model folder, or an earlier run; null: it starts from the trained teacher
    sft:
      epochs: 1
      share: 0.3
      batch_size: 8
      decay: true
      tuning: {lora_rank: 0, lora_alpha: 32.0, embeddings: false}
      optimizer: {learning_rate: 1.0e-4, warmup_steps: 2, micro_batch_tokens: null}
  on_policy_weight: 0.1
  check_steps: 400  # gold steps of eval on which the rerankers are measured; 0 skips that
  cross_encoder: {_target_: apex.models.CrossEncoder, model: cross-encoder/ms-marco-MiniLM-L6-v2}
sieves:
  ranker: {_target_: apex.methods.decision_rank.DecisionRank, lists: "${ranking.lists}"}
  rank_teacher: {_target_: apex.methods.decision_rank.GenerativeRank, lists: "${ranking.lists}"}
rl: {steps: 0}  # the planner gets no RL, since this recipe is about the rerankers
evaluation:
  rows: {warm_start: null}

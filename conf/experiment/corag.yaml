# @package _global_
# CoRAG: chains sampled from final answers alone, SFT on the best, and three ways to decode.
defaults:
  - override /method: corag
  - override /stepwise: t5
  - override /data: planned_world
  - _self_

name: corag
planner:
  sft: {epochs: 2, share: 0.25, batch_size: 16, decay: true, validations_per_epoch: 0}
executor:
  passages: 3
  question_passages: 0  # the method says what the final answer is written from
  sft: {share: 0.08}
stepwise:
  lessons: [next, stop, guess]
warm_start_stage:
  held_out: ${chains.questions}
chains:
  _target_: apex.methods.corag.CoRagTraining
  questions: 300  # that the warm start does not see
  samples: 16  # for a question, at most
  wave: 4  # drawn at once; a question gets no more once one has reached its answer
  max_steps: 5  # a chain's cap is drawn from 1 to this
  temperature: 0.7
  min_logprob: -0.05  # the answer's mean log-likelihood at which a chain ends
  reached_only: true  # false: a question's best chain is trained on even if it did not reach the answer
  sub_queries: 1.0  # the shares of the kept chains' steps that are trained on
  sub_answers: 0.2
  sft:
    epochs: 1
    batch_size: 16
    decay: true
    tuning: ${planner.sft.tuning}
    optimizer: {learning_rate: 4.0e-4, warmup_steps: 5, micro_batch_tokens: null}
  reader_sft:
    epochs: 1
    decay: true
    tuning: ${executor.sft.tuning}
    optimizer: {learning_rate: 1.0e-4, warmup_steps: 5, micro_batch_tokens: null}

evaluation:
  rows:
    corag_best_of_4:
      agent: {_target_: apex.methods.corag.CoRag, decoding: best_of_n, samples: 4}
    corag_tree:
      agent: {_target_: apex.methods.corag.CoRag, decoding: tree, samples: 4}


# @package _global_
# PRO-Step, scaled down for a CPU: a PRM, a tree search for each question, and DPO on siblings. prm=null leaves the PRM out.
defaults:
  - override /method: pro_step
  - override /stepwise: t5
  - override /prm: t5
  - override /data: planned_world
  - _self_

name: pro_step
planner:
  sft: {epochs: 3, share: 0.2, batch_size: 16, decay: true, validations_per_epoch: 0}
executor:
  passages: 3
  question_passages: 0  # the method says what the final answer is written from
  sft: {share: 0.08}
warm_start_stage:
  held_out: ${tree.questions}
tree:
  _target_: apex.methods.pro_step.TreeSampling
  questions: 600  # that neither the warm start nor the PRM sees
  solved_share: 0.4  # of those that the greedy chain already answers, the share that get a tree; all the others do
  iterations: 16
  branching: 2
  samples: 12  # steps sampled at a node; the first distinct ones become its children
  depth: 7  # the most steps on a path, its answer among them
  temperature: 1.0
  exploration: 1.414  # UCB's c
  discount: 0.9
  prm_weight: 0.3
  margin: 0.01  # the least gap in value within a pair
  min_f1: 0.5  # the least mean F1 of the answers below a pair's chosen step
  min_f1_gap: 0.0  # the least lead of that F1 over the rejected step's; 0: no bound
  good_only: true  # a step that the PRM rejects is never the chosen one
dpo:
  _target_: apex.methods.pro_step.StepDpo
  epochs: 2
  batch_size: 16
  decay: true
  beta: 0.5
  imitation: 1.0  # the weight of the chosen step's negative log-likelihood
  tuning: ${planner.sft.tuning}
  optimizer: {learning_rate: "${policy_rate:1.0e-4,${..tuning.lora_rank}}", warmup_steps: 3, micro_batch_tokens: null}


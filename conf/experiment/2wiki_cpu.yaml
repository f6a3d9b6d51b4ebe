# @package _global_
# 2WikiMultihopQA on two cores. Give data.train=A and data.eval=B, and data.corpus=C if B has no context.
defaults:
  - musique_cpu
  - _self_

name: 2wiki_cpu
data: {pool: true}
val: {max_questions: 48}
planner:
  sft: {epochs: 2, validations_per_epoch: 1}
executor:
  compose: true  # where no rule applies, the model compares, since a comparison's last step is only a look-up
  question_passages: 0
rl: {steps: 16, validate_every: 8, balance_groups: false}
evaluation: {blame: false}

defaults:
  - files
  - _self_

train: hub:hotpotqa/hotpot_qa:distractor:train
eval: hub:hotpotqa/hotpot_qa:distractor:validation

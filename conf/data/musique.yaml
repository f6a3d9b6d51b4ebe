defaults:
  - files
  - _self_

train: hub:dgslibisey/MuSiQue:train
eval: hub:dgslibisey/MuSiQue:validation

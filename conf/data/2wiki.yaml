defaults:
  - files
  - _self_

train: hub:framolfese/2WikiMultihopQA:train
eval: hub:framolfese/2WikiMultihopQA:validation

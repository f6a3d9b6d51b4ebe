defaults:
  - torch
batch_tokens: 8192

# For a machine with little memory: sampling holds half as many tokens at once as it does by default on a CPU.
defaults:
  - torch
batch_tokens: 8192

# @package _global_
defaults:
  - joint
  - credit_apart
  - _self_

defaults:
  - inline
  - _self_

ray: true
pool:
  _target_: envs.RayPool
  actors: 1  # each holds a copy of the executor

defaults:
  - inline
  - _self_

ray: true
pool:
  _target_: envs.RayPool
  actors: 1  # they split the machine's cores; each holds a copy of the executor
  gpus_per_actor: null  # null: they split its GPUs too

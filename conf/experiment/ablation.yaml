# @package _global_
# The rows of APEX-Searcher's ablation, which all read with the untrained executor. The second adds a planner, and the
# third its RL. The run's own row, `planner`, then adds the executor's SFT.
name: ablation
evaluation:
  rows:
    no_planning:
      agent: {_target_: apex.agents.SingleShot, passages: "${executor.single_shot_passages}"}
      planner: null
      executor: untrained
    prompted_planner:
      agent: {_target_: apex.agents.PlanFirst}
      planner: warm_start
      executor: untrained
    planner_rl:
      agent: {_target_: apex.agents.PlanFirst}
      executor: untrained

# GlobalRAG's annealing. Both are shares of the run.
_target_: rewards.Sigmoid
midpoint: 0.9
width: 0.05

# GlobalRAG's annealing. The midpoint and the width are shares of rl.steps.
_target_: rewards.Sigmoid
midpoint: 0.9
width: 0.05

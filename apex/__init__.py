"""APEX-Searcher: hierarchical reinforcement learning for multi-hop question answering.

`train`, `load` and `evaluate` are the Python face of the commands, and `load_environment` scores plans for any trainer.
`docs/architecture.md` maps the packages.
"""

from apex.api import TrainedRun, evaluate, load, load_environment, parse_plan, train

__all__ = ["TrainedRun", "evaluate", "load", "load_environment", "parse_plan", "train"]
__version__ = "0.3.0"

"""The part that times our RL step beside TRL's. It passes if both sides ran, whatever the ratio."""

from experiments.benchmarks.harness import comparison
from experiments.checks.gpu.options import Options, Record

_FULL = "--shape qwen2.5-1.5b --questions 64"
_TOY = "--shape tiny --steps 1 --questions 2 --samples 4 --max-new-tokens 6 --trl-micro-batch 4"
_SEARCH_SHARE = 0.4
"""Of the time limit. The rest is for our side, for TRL's last trial, and for timing it."""


def check(options: Options, record: Record) -> None:
    arguments = (_FULL if options.size == "full" else _TOY).split()
    arguments += ["--device", options.device, "--search-seconds", str(_SEARCH_SHARE * options.time_limit)]
    record(comparison.measure(comparison.parser().parse_args(arguments), record))

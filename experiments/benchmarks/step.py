"""Time our GRPO step and TRL's in turn, on the same model, prompts, precision, reward and loss."""

from experiments.benchmarks.harness.comparison import measure, parser, show
from experiments.benchmarks.harness.options import run

if __name__ == "__main__":
    run(parser(__doc__), measure, show)

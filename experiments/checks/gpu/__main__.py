"""Check that training works on this machine's GPU, and measure it. It needs no network, no Ray and no vLLM.

  tests    the CUDA tests
  train    a whole `apex train` on the generated world, which must learn from random weights
  bench    our RL step beside TRL's, at Qwen2.5-1.5B's shape
  recipes  peak memory and step time of the recipes for one GPU and for a cluster

Each part writes OUT/PART.json. The exit status is 0 if all of the chosen parts passed, and 1 if not.
"""

import os
import sys

if __name__ == "__main__":
    os.environ["HF_HUB_OFFLINE"] = "1"

    from experiments.checks.gpu.command import main

    sys.exit(main(__doc__))

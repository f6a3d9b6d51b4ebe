"""Measure how often an untrained chat model writes a valid plan from the examples of `planner=few_shot`.

python -m experiments.studies.few_shot_plans QUESTIONS_FILE [--model NAME] [--questions 100] [--show]
"""

import argparse
import json
from random import Random
from statistics import fmean

from apex.agents import Planner
from apex.config.compose import compose
from apex.config.schema import validate
from apex.models import TorchEngine
from envs.datasets import Files

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--questions", type=int, default=100)
    parser.add_argument("--show", action="store_true", help="print each reply")
    options = parser.parse_args()
    examples = Random(0).sample(list(Files().read(options.file).examples), options.questions)
    planner = Planner(TorchEngine.load(options.model), validate(compose(["planner=few_shot"])).planner)
    episodes = planner.plan([example.question for example in examples])
    for episode in episodes if options.show else ():
        print(episode.question, episode.text, "" if episode.plan else "(no valid plan)", sep="\n")
    valid = fmean(episode.plan is not None for episode in episodes)
    linked = fmean(bool(episode.plan and any(episode.plan.parents)) for episode in episodes)
    print(json.dumps({"model": options.model, "questions": len(episodes), "valid": valid, "use_a_reference": linked}))

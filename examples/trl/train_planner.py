"""Train a planner with TRL, on one of APEX-Searcher's rewards. The arguments are those of `apex.load_environment`."""

import sys

from trl import GRPOConfig, GRPOTrainer

import apex

with apex.load_environment(*sys.argv[1:]) as env:
    sizes = {"num_generations": 8, "max_completion_length": env.max_new_tokens, "max_steps": env.total_steps}
    args = GRPOConfig("runs/trl", learning_rate=2e-5, logging_steps=1, bf16=False, **sizes)
    trainer = GRPOTrainer(env.model, env.reward_funcs, args, train_dataset=env.dataset("train"))
    trainer.train()
    trainer.save_model()

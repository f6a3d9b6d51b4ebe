#!/usr/bin/env bash
# F1 against the number of questions that RL trains on, on the generated world.
# Usage: efficiency.sh RUNS_FOLDER [KEY=VALUE...]. It resumes, and takes its warm starts and executors from world.sh
# if that was given the same folder and precision.
set -euo pipefail
apex compare rl.max_questions=25,100,400 reward=default,outcome seed=0,1,2 \
  data.eval_size=320 runtime=inline runtime.keep_checkpoints=1 \
  algorithm=grpo data=planned_world planner.sft.share=0.1 executor.sft.share=0.08 \
  --baseline "rl.max_questions=400 reward=default" --jobs 2 --shared "${1:?give a folder for the runs}/shared" \
  "out=$1/efficiency" "${@:2}"

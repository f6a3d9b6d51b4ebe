#!/usr/bin/env bash
# Reward schemes on the generated world. Usage: world.sh RUNS_FOLDER. It resumes.
set -euo pipefail
apex compare seed=0,1,2 data.eval_size=320 runtime=inline runtime.keep_checkpoints=1 \
  algorithm=grpo data=planned_world planner.sft.share=0.1 executor.sft.share=0.08 \
  --arm default \
  --arm "apex reward=apex" \
  --arm "globalrag reward=globalrag" \
  --arm "outcome reward=outcome" \
  --arm "no_annealing schedule=constant" \
  --arm "isolated credit=isolated" \
  --arm "more_sft algorithm=more_sft planner_stage.epochs=5" \
  --baseline default --jobs 2 --shared "${1:?give a folder for the runs}/shared" "out=$1/world"

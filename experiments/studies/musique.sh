#!/usr/bin/env bash
# Reward schemes on MuSiQue, with flan-t5-small. Usage: musique.sh RUNS_FOLDER DATA_FOLDER [KEY=VALUE...]. It resumes.
# DATA_FOLDER holds train.jsonl and dev.jsonl, and train_plans.jsonl and dev_plans.jsonl, which have no paragraphs.
# SEEDS=2 runs that seed alone; experiments/pool_seeds.py puts seeds together.
set -euo pipefail
runs=${1:?give a folder for the runs} data=${2:?give the folder of the MuSiQue files}
mkdir -p "$runs"
cat "$data/dev.jsonl" "$data/dev_plans.jsonl" >"$runs/all_plans.jsonl"
apex compare --config-dir "$(dirname "$0")/conf" experiment=musique_small "seed=${SEEDS:-0,1,2}" runtime=inline \
  "data.train=[$data/train.jsonl,$data/train_plans.jsonl]" "data.eval=[$data/dev.jsonl,$runs/all_plans.jsonl]" \
  --arm "default reward=default" \
  --arm "globalrag reward=globalrag +reward.terms.semantic.term.matcher.encoder.exact=false" \
  --arm "more_sft reward=default algorithm=more_sft planner_stage.epochs=18" \
  --baseline default --jobs 2 --shared "$runs/shared" "out=$runs/musique" "${@:3}"

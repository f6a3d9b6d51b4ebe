#!/usr/bin/env bash
# DeFT-RAG, DecisionRank and the cache on MuSiQue. Usage: methods.sh RUNS_FOLDER DATA_FOLDER [KEY=VALUE...].
# It resumes. DATA_FOLDER holds train.jsonl, dev.jsonl, and train_plans.jsonl, which has no paragraphs.
set -euo pipefail
runs=${1:?give a folder for the runs} data=${2:?give the folder of the MuSiQue files} more=("${@:3}")

train() {
  apex train --config-dir "$(dirname "$0")/conf" runtime=inline "out=$runs/$1" "${@:2}" \
    "data.train=[$data/train.jsonl,$data/train_plans.jsonl]" "data.eval=$data/dev.jsonl" "${more[@]}"
}
uncalibrated=cache.semantic.max_wrong=null
train deft experiment=musique_deft retriever=bm25_rerank_alike $uncalibrated
train rank experiment=musique_rank
train rank_pairs_only experiment=musique_rank ranking.on_policy_weight=0 ranking.cross_encoder=null \
  "ranking.teacher.model=$runs/rank" ranking.teacher.sft.epochs=0
train cache_first_searches experiment=musique_cache cache.rewritten=false $uncalibrated
apex eval "run=$runs/cache_first_searches" cache=semantic $uncalibrated "out=$runs/cache"
apex eval "run=$runs/cache_first_searches" cache=semantic $uncalibrated method=gold_plan "out=$runs/cache_gold"
apex eval "run=$runs/cache_first_searches" cache=null method=gold_plan "out=$runs/gold"
python "$(dirname "$0")/../check_same_question.py" "$runs/cache_first_searches" >"$runs/same_question.json"

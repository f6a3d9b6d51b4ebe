#!/usr/bin/env bash
# A MuSiQue run's models on other data, beside one retrieval. Usage: transfer.sh RUN RUNS_FOLDER DATA_FOLDER. It resumes.
# DATA_FOLDER holds musique/dev.jsonl, hotpotqa/dev.json, and 2wiki/dev.json with 2wiki/corpus.jsonl.
set -euo pipefail
run=${1:?give a run trained on MuSiQue} out=${2:?give a folder for the runs} data=${3:?give the folder of the data}
python "$(dirname "$0")/../single_hops.py" "$data/musique/dev.jsonl" "$out/single_hops.jsonl"

both() {
  local name=$1
  shift
  for method in planner single_shot; do
    apex eval "run=$run" "method=$method" evaluation.blame=false runtime=inline "$@" "out=$out/$name/$method"
  done
  apex compare "$out/$name/single_shot" "$out/$name/planner" "out=$out/$name/compared"
}
both 2wiki "data.eval=$data/2wiki/dev.json" "data.corpus=$data/2wiki/corpus.jsonl"
both hotpotqa "data.eval=$data/hotpotqa/dev.json"
both single_hops "data.eval=$out/single_hops.jsonl"

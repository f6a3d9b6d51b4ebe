#!/usr/bin/env bash
# Audit three schemes on all of MuSiQue's dev plans, in the held-out wordings, and the default one on free paraphrases.
# Usage: audit.sh OUT_FOLDER DATA_FOLDER.
set -euo pipefail
out=${1:?give a folder for the results} data=${2:?give the folder of the MuSiQue files}
mkdir -p "$out"
for reward in default apex globalrag; do
  apex audit "reward=$reward" "data.eval=[$data/dev.jsonl,$data/dev_plans.jsonl]" --templates held_out --limit 0 --json \
    >"$out/$reward.json"
done
paraphrases=$(dirname "$0")/../results/audit/paraphrases.jsonl
apex audit "data.eval=[$data/dev.jsonl,$data/dev_plans.jsonl]" --rewordings "$paraphrases" --limit 0 --json \
  >"$out/default_paraphrased.json"

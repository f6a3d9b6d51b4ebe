#!/usr/bin/env bash
# Joint, decoupled and isolated credit on the generated world, with and without failing searches.
# Usage: credit.sh RUNS_FOLDER [KEY=VALUE...]. It resumes. SEEDS=2 and FAILURES=0.3 run that part alone, and RESULTS is
# where the scores and the plot are kept.
set -euo pipefail
runs=${1:?give a folder for the runs} here=$(dirname "$0")
for failures in ${FAILURES:-0 0.3}; do
  out=$runs/credit-$failures
  apex compare --config-dir "$here/conf" "seed=${SEEDS:-0,1,2}" "retriever.failures=$failures" \
    --arm "decoupled experiment=credit_apart" \
    --arm "isolated experiment=credit_apart credit=isolated" \
    --arm "joint experiment=credit_joint" \
    --baseline decoupled --jobs "${JOBS:-2}" --shared "$runs/shared" "out=$out" "${@:2}"
  python "$here/../credit_study.py" "${RESULTS:-$here/../results/credit_study}" "$out"
done

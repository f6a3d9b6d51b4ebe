#!/usr/bin/env bash
# Start Ray on the job's nodes, and run one apex command there. With the virtual environment active:
#   sbatch experiments/cluster/slurm.sbatch train experiment=apex_7b data.corpus=/shared/wiki out=/shared/runs/a
# A quarter of an hour before its time is up, the run saves a checkpoint and ends. Submitted again, it resumes.
#SBATCH --job-name=apex-searcher
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=64
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --signal=B:TERM@900
#SBATCH --requeue
#SBATCH --no-kill
set -euo pipefail
: "${1:?give an apex command, such as: train experiment=apex_3b out=DIR}"

# Whoever reaches Ray's port can run code as you, so it asks for a token.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN RAY_USAGE_STATS_ENABLED=0

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
# This script runs on the first node, whose name may resolve to loopback there.
head=$(hostname --all-ip-addresses | awk '{print $1}')
port=$((20000 + SLURM_JOB_ID % 10000))
sizes=(--num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="$SLURM_GPUS_ON_NODE" --block)
# srun does not take --cpus-per-task from sbatch in every version of Slurm.
on_a_node=(srun --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --overlap)
trap 'jobs -p | xargs -r kill' EXIT

wait_for_nodes() {
  for _ in $(seq 120); do
    up=$(ray status --address="$head:$port" 2>/dev/null | sed -n '/^Active:/,/^Pending:/p' | grep -c ' node_' || true)
    [ "$up" -lt "$1" ] || return 0
    sleep 5
  done
  echo "only $up of $1 nodes have joined Ray" >&2
  return 1
}

"${on_a_node[@]}" --nodelist="${nodes[0]}" \
  ray start --head --node-ip-address="$head" --port="$port" --include-dashboard=false "${sizes[@]}" &
wait_for_nodes 1
for node in "${nodes[@]:1}"; do
  "${on_a_node[@]}" --nodelist="$node" ray start --address="$head:$port" "${sizes[@]}" &
done
wait_for_nodes "${#nodes[@]}"

apex "$@" "runtime.address=$head:$port" &
driver=$!
trap 'kill -TERM "$driver"; wait "$driver"' TERM  # Ray stays up until the checkpoint is written.
wait "$driver"

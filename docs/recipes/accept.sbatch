#!/usr/bin/env bash
# Accepts a cluster: each node's health, a burn-in of all nodes together, and the fabric. `fleet` gives the verdict.
#   sbatch --nodes 16 --gpus-per-node 8 accept.sbatch scenarios/ /etc/slurm/topology.conf
# Submit it from a folder that all nodes share. Further arguments go to every `tb-suite run`.
#SBATCH --job-name tb-suite-accept
#SBATCH --exclusive
#SBATCH --no-kill
#SBATCH --time 4:00:00
set -euo pipefail

scenarios=$1
topology=$2
shift 2
out=accept-$SLURM_JOB_ID
mkdir -p "$out/results"
scontrol show hostnames "$SLURM_JOB_NODELIST" >"$out/hosts.txt"
on_each_node=(srun --ntasks-per-node 1 --cpu-bind none --kill-on-bad-exit=0 --wait 0 --no-kill)

# A red step must not end the others.
# shellcheck disable=SC2016 # each node expands its own name
"${on_each_node[@]}" bash -c 'exec tb-suite run --alone --out "$0/results/$SLURMD_NODENAME" "$@"' \
  "$out" "$scenarios" --tag health "$@" || true
"${on_each_node[@]}" --mpi=pmix tb-suite run "$scenarios" --tag burn-in --duration "${BURN_IN:-2h}" \
  --topology "$topology" --out "$out/results/burn-in" "$@" || true
"${on_each_node[@]}" --mpi=pmix tb-suite run "$scenarios" --tag cluster \
  --topology "$topology" --out "$out/results/fabric" "$@" || true

# Each is named, so that a step which left no results is an error.
tb-suite fleet "$out/results" "$out"/results/{burn-in,fabric}/results.json --host-list "$out/hosts.txt" --out "$out"

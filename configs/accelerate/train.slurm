#!/bin/bash
# From the repository's root, on a file system that the nodes share, after `make install`:
#   sbatch configs/accelerate/train.slurm --curriculum shipment
# The same command goes on after a time limit or a preemption.
#SBATCH --job-name=dispatchlab
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail

first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)

# In single quotes, so that each node reads its own rank. One node's failure ends the others.
srun --kill-on-bad-exit bash -c 'exec .venv/bin/accelerate launch --machine_rank "$SLURM_NODEID" "$@"' launch \
  --config_file configs/accelerate/several_machines.yaml \
  --num_machines "$SLURM_NNODES" \
  --num_processes $((SLURM_NNODES * SLURM_GPUS_ON_NODE)) \
  --main_process_ip "$first_node" \
  --main_process_port $((20000 + SLURM_JOB_ID % 10000)) \
  train/grpo.py "$@"

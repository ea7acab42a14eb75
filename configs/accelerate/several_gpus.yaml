# accelerate launch --config_file configs/accelerate/several_gpus.yaml train/grpo.py
# DDP with a process for each GPU in sight. --num_processes N takes fewer.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
gpu_ids: all
num_machines: 1

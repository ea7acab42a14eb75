# accelerate launch --config_file configs/accelerate/several_gpus.yaml --num_processes 4 train/grpo.py
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
gpu_ids: all
num_machines: 1
num_processes: 2 # one a GPU

# accelerate launch --config_file configs/accelerate/one_gpu.yaml train/grpo.py
# These files set no precision. The profile does.
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
num_machines: 1
num_processes: 1

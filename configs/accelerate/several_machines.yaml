# On each machine, with its own rank and with an --output-dir that all of them share:
#   accelerate launch --config_file configs/accelerate/several_machines.yaml \
#     --machine_rank 0 --main_process_ip FIRST_MACHINE train/grpo.py --output-dir /shared/run
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
gpu_ids: all
num_machines: 2
num_processes: 16 # the GPUs of all machines together
main_process_port: 29500
rdzv_backend: static
same_network: true

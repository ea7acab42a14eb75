# For the 15 GB and the few hours of a free Colab T4, where `auto` is fp16.
model: Qwen/Qwen2.5-1.5B-Instruct
backend: unsloth
load_in_4bit: true
prompt: full
precision: auto
lora_rank: 16
rate_factor: 0.25
warmstart_rate_factor: 0.25
warmstart_batch: 4
warmstart_step_factor: 0.25
tasks_per_step: 4
step_factor: 0.2
micro_batch: 2
gradient_checkpointing: true
val_tasks: 32
val_batch: 16
save_steps: 10

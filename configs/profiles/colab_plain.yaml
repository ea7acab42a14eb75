# `colab` on the token tree, for a model that fits a T4 in fp16. A run may change from one to the other.
model: Qwen/Qwen2.5-1.5B-Instruct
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

# For one or more GPUs. A larger model may need load_in_4bit; `dispatchlab doctor` estimates the memory.
model: Qwen/Qwen2.5-1.5B-Instruct
prompt: full
precision: auto
lora_rank: 16
rate_factor: 0.25
warmstart_rate_factor: 0.25
warmstart_batch: 4
tasks_per_step: 4
micro_batch: 4
gradient_checkpointing: true
val_tasks: 100
val_batch: 50
save_steps: 20

# For a short run on two cores. docs/speed.md has its time.
model: HuggingFaceTB/SmolLM2-135M-Instruct
precision: auto
lora_rank: 16
warmstart_batch: 1
warmstart_step_factor: 0.25
tasks_per_step: 1
rate_factor: 0.4 # with one group a step, a high rate wrecks the replies' form
step_factor: 0.04
tree_tokens: 512
micro_batch: 1
val_tasks: 4
val_sources: 2
save_steps: 10

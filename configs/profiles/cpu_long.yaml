# The runs in docs/results.md that imitate an expert.
model: HuggingFaceTB/SmolLM2-135M-Instruct
precision: auto
lora_rank: 16
warmstart_batch: 1
warmstart_step_factor: 0.8
tasks_per_step: 1
rate_factor: 0.4 # with one group a step, a high rate wrecks the replies' form
step_factor: 0.1
tree_tokens: 2048
micro_batch: 1
val_tasks: 4
save_steps: 5

# Sized so that the shipment curriculum takes under 30 minutes and 8 GB on two cores.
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
val_tasks: 16
val_sources: 1
save_steps: 10

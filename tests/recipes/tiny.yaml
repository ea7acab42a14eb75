# With the curriculum `quick`, three warm-start steps and two steps a phase.
model: given-by-each-test
precision: fp32
warmstart_step_factor: 0.15
step_factor: 0.02
rate_factor: 0.4
tree_tokens: 512
val_tasks: 2
val_sources: 1

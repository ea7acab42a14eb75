# What even a random model can learn: to write digits. No two replies tie, so every rollout is trained on.
val: &easy [{env: shipment, tier: easy}]
warmstart: {steps: 0, learning_rate: 1e-3}
phases:
  - tasks: *easy
    group_size: 8
    steps: 16
    learning_rate: 3e-3
    rewards:
      digits: {function: "gpu_check.py:share_of_digits"}

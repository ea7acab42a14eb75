# One stop a reply, from a menu, so the base model needs no warm start. See docs/steps.md.
val: &medium [{env: pack_route, tier: medium, mode: steps}]

warmstart: {tasks: *medium, steps: 0, learning_rate: 8e-4}

# Choosing a near stop.
phase1: &by_reply
  tasks: *medium
  credit: reply
  critic: nearest
  states: 12 # about a whole day
  group_size: 8
  steps: 900
  learning_rate: 5e-4
  # One decision moves the grade by little, so each group is scaled.
  trainer: {scale_rewards: group, entropy_coef: 0.02}
  rewards: {structure: {weight: 0.5}, routing: {weight: 1}, plan_grade: {weight: 1}}

# When to send a van home. Scaled by the batch, the few decisions that matter most weigh most.
phase2:
  <<: *by_reply
  steps: 2000
  learning_rate: 4e-4
  trainer: {scale_rewards: batch, entropy_coef: 0.02, lr_scheduler_type: linear}

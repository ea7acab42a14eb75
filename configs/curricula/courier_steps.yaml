# One action a reply, from a menu, so the base model needs no warm start. See docs/steps.md.
val: &one [{env: courier, tier: 1, mode: steps}]

warmstart: {tasks: *one, steps: 0, learning_rate: 8e-4}

phases:
  - tasks: *one
    credit: reply
    critic: greedy
    states: 12 # about a whole errand
    group_size: 8
    steps: 500
    learning_rate: 5e-4
    # One decision moves the grade by little, so each group is scaled.
    trainer: {scale_rewards: group, entropy_coef: 0.02}
    rewards: {structure: {weight: 0.5}, routing: {weight: 1}, plan_grade: {weight: 2}}

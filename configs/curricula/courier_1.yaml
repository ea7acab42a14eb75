# Subtask 1 alone, which a 135M model can learn on a CPU. See docs/results.md.
val: &one [{env: courier, tier: 1}]

warmstart:
  tasks: *one
  steps: 625
  learning_rate: 8e-4

phase1: &phase
  tasks: *one
  steps: 1000
  learning_rate: 1e-4
  group_size: 8 # a beginner seldom delivers, and a group needs one rollout that does
  rewards:
    structure: {weight: 0.5}
    routing: {weight: 1, penalties: {invalid_action: 0.02}}
    plan_grade: {weight: 0.5}

phase2: &later {<<: *phase, steps: 100, learning_rate: 5e-5}
phase3: *later
phase4: *later

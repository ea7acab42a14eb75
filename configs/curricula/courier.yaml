# From one parcel on a calm map to all four subtasks. --tasks replaces every mix with its rows.
val:
  - &one {env: courier, tier: 1}
  - &two {env: courier, tier: 2}
  - &three {env: courier, tier: 3}
  - &four {env: courier, tier: 4}

warmstart:
  tasks: [{<<: *one, share: 6}, *two, *four]
  steps: 800
  learning_rate: 8e-4

phase1:
  tasks: [*one]
  steps: 200
  learning_rate: 1e-4
  # One wrong action mostly brings the grade to 0, so progress leads at first.
  rewards:
    structure: {weight: 0.5}
    routing: {weight: 1, penalties: {invalid_action: 0.02}}
    plan_grade: {weight: 0.5}

phase2:
  tasks: [*one, *two]
  steps: 100
  learning_rate: 5e-5
  rewards: &balanced
    structure: {weight: 0.5}
    routing: {weight: 1, penalties: {invalid_action: 0.03}}
    plan_grade: {weight: 2}

phase3:
  tasks: [*one, *two, *four]
  steps: 100
  learning_rate: 5e-5
  group_size: 6
  rewards: *balanced

phase4:
  tasks: [*one, *two, *three, *four]
  steps: 100
  learning_rate: 5e-5
  rewards:
    structure: {weight: 0.5}
    routing: {weight: 1, penalties: {invalid_action: 0.05}}
    plan_grade: {weight: 2}

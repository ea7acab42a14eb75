# The weight moves from finding a valid plan to finding a short one. --tasks replaces every mix with its rows.
val:
  - &easy {env: pack_route, tier: easy}
  - &medium {env: pack_route, tier: medium}

warmstart:
  tasks: [{<<: *easy, share: 4}, *medium]
  steps: 400
  learning_rate: 8e-4

phase1:
  tasks: [*easy]
  steps: 100
  learning_rate: 1e-4
  rewards: {structure: {weight: 0.5}, routing: {weight: 1}, plan_grade: {weight: 0.5}}

phase2:
  tasks: [*medium]
  steps: 100
  learning_rate: 5e-5
  rewards: &balanced {structure: {weight: 0.5}, routing: {weight: 1}, plan_grade: {weight: 1}}

phase3:
  tasks: [*easy, *medium]
  steps: 100
  learning_rate: 5e-5
  group_size: 6
  rewards: *balanced

phase4:
  tasks: [*easy, *medium]
  steps: 100
  learning_rate: 5e-5
  rewards: {structure: {weight: 0.5}, routing: {weight: 1}, plan_grade: {weight: 2}}

val: &easy [{env: loading_bay, tier: easy}]
warmstart: {tasks: *easy, steps: 200, learning_rate: 8e-4}
phase1: &phase
  tasks: *easy
  steps: 100
  learning_rate: 1e-4
  rewards: {structure: {weight: 0.5}, routing: {weight: 1}, plan_grade: {weight: 1}}
phase2: &hard {<<: *phase, tasks: [{env: loading_bay, tier: hard}]}
phase3: *hard
phase4: *hard

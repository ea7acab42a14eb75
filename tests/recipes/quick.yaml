# The tests' own curriculum, so that tuning the shipped ones changes no test of mechanics.
val: &easy [{env: shipment, tier: easy}]
warmstart: {tasks: *easy, steps: 20, learning_rate: 8e-4}
phase1: &phase
  tasks: *easy
  steps: 100
  learning_rate: 1e-4
  rewards: {structure: {weight: 0.5}, routing: {}, communication: {weight: 0.5}, plan_grade: {}}
phase2: &later {<<: *phase, learning_rate: 5e-5}
phase3: {<<: *later, group_size: 6}
phase4: *later

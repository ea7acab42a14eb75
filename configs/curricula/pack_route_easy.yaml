# Easy alone, with the prompt and the teacher that a 135M model can learn from on a CPU. See docs/results.md.
val: &easy [{env: pack_route, tier: easy, mode: coarse}]

warmstart:
  tasks: *easy
  steps: 1875
  learning_rate: 8e-4

phase1: &phase
  tasks: *easy
  steps: 800
  learning_rate: 1e-4
  group_size: 8
  rewards: {structure: {weight: 0.5}, routing: {weight: 1}, plan_grade: {weight: 1}}

phase2: &later {<<: *phase, steps: 100, learning_rate: 5e-5}
phase3: *later
phase4: *later

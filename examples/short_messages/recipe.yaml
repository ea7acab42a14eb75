name: short-messages
val: &easy [{env: shipment, tier: easy}]

warmstart:
  tasks: *easy
  teacher: first_fit_varied # GRPO can only choose among what the model sometimes writes
  steps: 200
  learning_rate: 8e-4

phases:
  - tasks: *easy
    steps: 400
    learning_rate: 2e-4
    group_size: 6
    rewards:
      structure: {weight: 0.5}
      communication: {weight: 0.5}
      plan_grade: {weight: 1}
      short: {function: "house.py:short", weight: 1}

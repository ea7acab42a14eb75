# Both environments with menus, from the base model.
val: &both [{env: courier, tier: 1, mode: steps}, {env: pack_route, tier: easy, mode: steps}]
warmstart: {teacher: naive, tasks: *both, steps: 0, learning_rate: 8e-4}
phases:
  - tasks: *both
    steps: 100
    learning_rate: 1e-3
    credit: reply
    critic: naive
    states: 2
    rewards: {routing: {}, plan_grade: {}}

# Windows first, then mixed vans, then both, with news. It is sized for a large model, and has not been trained.
val:
  - &windows {env: pack_route, tier: windows}
  - &fleet {env: pack_route, tier: fleet}
  - &news {env: pack_route, tier: news}

warmstart:
  tasks: [{<<: *windows, share: 2}, {<<: *fleet, share: 2}, *news]
  steps: 400
  learning_rate: 8e-4

phases:
  - tasks: [*windows]
    steps: 150
    learning_rate: 1e-4
    group_size: 8
    rewards: {structure: {weight: 0.5}, routing: {weight: 1}, plan_grade: {weight: 0.5}}

  - tasks: [*windows, {<<: *fleet, share: 2}]
    steps: 150
    learning_rate: 5e-5
    group_size: 8
    rewards: {structure: {weight: 0.5}, routing: {weight: 1}, plan_grade: {weight: 1}}

  - tasks: [*windows, *fleet, {env: pack_route, tier: full_day}, *news]
    steps: 200
    learning_rate: 5e-5
    group_size: 8
    rewards: {structure: {weight: 0.5}, routing: {weight: 1}, plan_grade: {weight: 2}}

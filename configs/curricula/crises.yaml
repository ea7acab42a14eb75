# The three larger crises. Episodes run to thousands of tokens, so it is meant for a GPU.
# Steps and rates are multiplied by the profile's factors. docs/configuration.md explains each key.
val:
  - &kolkata {env: shipment, tier: kolkata}
  - &vizag {env: shipment, tier: vizag}
  - &mundra {env: shipment, tier: mundra}

warmstart:
  tasks: &all [*kolkata, *vizag, *mundra]
  steps: 600
  learning_rate: 8e-4

phase1:
  tasks: [*kolkata]
  steps: 150
  learning_rate: 1e-4
  rewards: &mild
    structure:
      weight: 0.5
      penalties: {duplicate_end_turn: 0.2, repeated_status: 0.1}
    routing:
      penalties: {congested_route: 0.2, invalid_route: 0.3, no_effect: 0.05}
    communication:
      weight: 0.3
      penalties: {spam_message: 0.2}
    plan_grade: {weight: 2}

phase2:
  tasks: [{<<: *vizag, share: 3}, *kolkata]
  steps: 150
  learning_rate: 5e-5
  rewards: *mild

phase3:
  tasks: [{<<: *mundra, share: 2}, *kolkata, *vizag]
  steps: 150
  learning_rate: 5e-5
  group_size: 6
  rewards:
    structure:
      weight: 0.5
      penalties: {duplicate_end_turn: 0.3, repeated_status: 0.2}
    routing:
      penalties: {congested_route: 0.4, invalid_route: 0.5, no_effect: 0.05}
    communication:
      weight: 0.3
      penalties: {spam_message: 0.3}
    plan_grade: {weight: 2}

phase4:
  tasks: *all
  steps: 100
  learning_rate: 5e-5
  rewards: # the default penalties are at full strength
    structure: {weight: 0.5}
    routing: {weight: 1}
    communication: {weight: 0.3}
    plan_grade: {weight: 2}

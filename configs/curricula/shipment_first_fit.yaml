# The warm start imitates the rule `first_fit`, and each group of GRPO is whole episodes.
# Steps and rates are multiplied by the profile's factors. docs/configuration.md explains each key.
val:
  - &easy {env: shipment, tier: easy}
  - &medium {env: shipment, tier: medium}

warmstart:
  tasks: [*easy, {<<: *medium, share: 4}]
  steps: 300
  learning_rate: 8e-4

phase1:
  tasks: [*easy]
  steps: 250
  learning_rate: 1e-4
  # Mild penalties, so that a beginner's mistakes don't make silence look good.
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
  tasks: [*medium]
  steps: 60
  learning_rate: 5e-5 # lower, so that easy is not forgotten
  rewards: *mild

phase3:
  tasks: [*easy, *medium]
  steps: 60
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
  tasks: [*easy, *medium]
  steps: 60
  learning_rate: 5e-5
  rewards:
    structure:
      weight: 0.5
      penalties: {duplicate_end_turn: 0.5, repeated_status: 0.3}
    routing:
      penalties: {congested_route: 0.6, invalid_route: 0.8, no_effect: 0.05}
    communication:
      weight: 0.3
      penalties: {spam_message: 0.5}
    plan_grade: {weight: 2}

# It goes on from a model of `shipment_first_fit`. docs/results.md has the commands.
# Steps and rates are multiplied by the profile's factors. docs/configuration.md explains each key.
val:
  - &medium {env: shipment, tier: medium}

warmstart:
  teacher: first_fit_exploring
  tasks: [{env: shipment, tier: easy}, {<<: *medium, share: 6}, {env: shipment, tier: hard, share: 4}]
  steps: 300
  learning_rate: 5e-4

# The last turn alone, where GRPO finds out whether priority and escalation pay.
phase1:
  tasks: [{<<: *medium, share: 3}, {env: shipment, tier: hard}]
  credit: reply
  critic: first_fit_exploring
  last_replies: 2
  states: 2
  group_size: 8
  temperature: 0.8
  imitation: 1
  imitate_choices: false
  steps: 300
  learning_rate: 2e-4
  trainer:
    scale_rewards: group # the last resorts add only a few points
    loss_type: dr_grpo # a step of short replies would otherwise outweigh all the others
    adam_epsilon: 1e-12 # that loss is small
    warmup_steps: 2
    lr_scheduler_type: linear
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

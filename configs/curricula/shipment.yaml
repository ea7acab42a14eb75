# The teacher shows the protocol and chooses at random, so the choices are learned by GRPO: see docs/credit.md.
# Steps and rates are multiplied by the profile's factors. docs/configuration.md explains each key.
val: &both
  - &easy {env: shipment, tier: easy}
  - &medium {env: shipment, tier: medium}

warmstart:
  teacher: naive
  tasks: [*easy, {<<: *medium, share: 3}]
  replies: 8 # three turns show the whole protocol
  steps: 480
  learning_rate: 1e-3

# The choices, in an episode's first states.
phase1: &by_reply
  tasks: *both
  credit: reply
  critic: finish_turn
  states: 2
  group_size: 8
  temperature: 0.8
  imitation: 0.4 # without the teacher's random choices, the model soon stops trying other carriers
  steps: 1000
  learning_rate: 5e-4
  # Mild penalties, so that a beginner's mistakes don't make silence look good.
  rewards:
    structure:
      weight: 0.5
      penalties: {duplicate_end_turn: 0.2, repeated_status: 0.1}
    routing:
      penalties: {congested_route: 0.2, invalid_route: 0.3, no_effect: 0.05}
    communication:
      weight: 0.3
      penalties: {spam_message: 0.2}
    plan_grade: {weight: 2}

# The later turns. Good moves fill routes, which the teacher's own play seldom does.
phase2: &later_turns
  <<: *by_reply
  tasks: [{<<: *medium, share: 2}, *easy]
  states: 4
  group_size: 6
  imitation: 1
  imitate_choices: false
  steps: 300
  trainer: &steady
    loss_type: dr_grpo # a step of short replies would otherwise outweigh all the others
    adam_epsilon: 1e-12 # that loss is small
    warmup_steps: 2

phase3: &settling
  <<: *later_turns
  tasks: *both # on medium alone, easy is forgotten
  states: 3
  steps: 150
  learning_rate: 2.5e-4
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
  <<: *settling
  trainer: {<<: *steady, lr_scheduler_type: linear}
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

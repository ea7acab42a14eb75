# The teacher shows the protocol and chooses at random, so every choice is learned by GRPO. See docs/credit.md.
val: &both [&easy {env: shipment, tier: easy}, &medium {env: shipment, tier: medium}]

warmstart:
  teacher: naive
  tasks: [*easy, {<<: *medium, share: 3}]
  replies: 6 # two turns show the whole protocol, at half the cost
  steps: 400
  learning_rate: 1e-3

phases:
  - tasks: *both
    credit: reply
    critic: finish_turn
    states: 2
    group_size: 8
    temperature: 0.8
    imitation: 0.4 # keeps the scratch line true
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

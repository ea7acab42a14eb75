# One model for all three environments. Only shipment has customers, so only it is paid for communication.
val:
  - &shipment_easy {env: shipment, tier: easy}
  - &shipment_medium {env: shipment, tier: medium}
  - &pack_easy {env: pack_route, tier: easy}
  - &pack_medium {env: pack_route, tier: medium}
  - &courier_1 {env: courier, tier: 1}
  - &courier_2 {env: courier, tier: 2}
  - &courier_4 {env: courier, tier: 4}

warmstart:
  tasks:
    - {<<: *shipment_easy, share: 3}
    - {<<: *pack_easy, share: 4}
    - {<<: *courier_1, share: 6}
    - *shipment_medium
    - *pack_medium
    - *courier_2
  steps: 1600
  learning_rate: 8e-4

phase1:
  tasks: [*shipment_easy, *pack_easy, *courier_1]
  steps: 300
  learning_rate: 1e-4
  rewards: &mild
    structure:
      weight: 0.5
      penalties: {duplicate_end_turn: 0.2, repeated_status: 0.1}
    routing:
      penalties: {congested_route: 0.2, invalid_route: 0.3, invalid_action: 0.02}
    communication:
      weight: 0.3
      penalties: {spam_message: 0.2}
    plan_grade: {weight: 2}

phase2:
  tasks: [*shipment_medium, *pack_medium, *courier_2]
  steps: 300
  learning_rate: 5e-5
  rewards: *mild

phase3:
  tasks: &all [*shipment_easy, *pack_easy, *courier_1, *shipment_medium, *pack_medium, *courier_2, *courier_4]
  steps: 300
  learning_rate: 5e-5
  group_size: 6
  rewards:
    structure:
      weight: 0.5
      penalties: {duplicate_end_turn: 0.3, repeated_status: 0.2}
    routing:
      penalties: {congested_route: 0.4, invalid_route: 0.5, invalid_action: 0.03}
    communication:
      weight: 0.3
      penalties: {spam_message: 0.3}
    plan_grade: {weight: 2}

phase4:
  tasks: *all
  steps: 300
  learning_rate: 5e-5
  # The penalties' defaults are their full strength.
  rewards: {structure: {weight: 0.5}, routing: {weight: 1}, communication: {weight: 0.3}, plan_grade: {weight: 2}}

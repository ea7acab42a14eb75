# `wandb sweep configs/sweeps/grpo.yaml`, then the `wandb agent` command that it prints.
# Each parameter is a key of --set. To share one warm start, add `--init-from, RUN_DIR/warmstart` to the command.
project: dispatchlab
method: bayes
run_cap: 20
metric: {name: val/score, goal: maximize}
parameters:
  learning_rate: {distribution: log_uniform_values, min: 2.0e-5, max: 4.0e-4}
  group_size: {values: [4, 8]}
  temperature: {values: [0.8, 1.0, 1.2]}
  trainer.loss_type: {values: [dapo, dr_grpo]}
command: ["${env}", dispatchlab, train, --curriculum, shipment, --phase, "1", --trial, "${args_json}"]

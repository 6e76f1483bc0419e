# wandb sweep configs/sweeps/planner.yaml
# Trials share their first round of trajectories. Later rounds depend on the trial's planner.
program: train.py
method: bayes
metric: {name: val/best_accuracy, goal: maximize}
command: ["${env}", "${interpreter}", "${program}", planner=default, "${args_no_hyphens}"]
parameters:
  planner.lr: {distribution: log_uniform_values, min: 1.0e-3, max: 1.0e-2}
  planner.weight_decay: {values: [0.0, 0.01, 0.1]}
  planner.epochs: {values: [2, 4, 8]}
  planner.architecture.width: {values: [32, 64, 128]}

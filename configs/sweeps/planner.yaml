# wandb sweep configs/sweeps/planner.yaml
# No swept option changes a label, so all trials share one set of rollouts.
program: train.py
method: bayes
metric: {name: val/best_accuracy, goal: maximize}
command: ["${env}", "${interpreter}", "${program}", planner=default, "${args_no_hyphens}"]
parameters:
  planner.lr: {distribution: log_uniform_values, min: 1.0e-4, max: 3.0e-3}
  planner.weight_decay: {values: [0.0, 0.01, 0.1]}
  planner.centre: {values: [true, false]}
  planner.architecture.width: {values: [64, 128]}
  planner.architecture.dropout: {values: [0.0, 0.1]}

# wandb sweep configs/sweeps/correction.yaml
# It tunes on validation rows. Report the winner with task.split=test.
program: evaluate.py
method: grid
metric: {name: final/accuracy, goal: maximize}
command: ["${env}", "${interpreter}", "${program}", task.split=validation, "${args_no_hyphens}"]
parameters:
  correction.selector: {values: [confidence, nll]}
  correction.k: {values: [1, 2, 4]}
  correction.temperature: {values: [0.1, 1.0]}
  correction.steps: {values: [4, 16]}

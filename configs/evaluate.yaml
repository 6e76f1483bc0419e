defaults:
  - common
  - _self_
  - task: arithmetic
  - backbone: mini
  - sampler: unmask
  - planner: none
  - correction: nll
  - metrics: basic
  - trainer: default
  - logger: wandb
  - experiment: null

job: evaluate

defaults:
  - common
  - _self_
  - backbone: mini
  - task: arithmetic
  - sampler: unmask
  - planner: none
  - correction: nll
  - metrics: basic
  - trainer: default
  - logger: wandb
  - experiment: null

job: evaluate

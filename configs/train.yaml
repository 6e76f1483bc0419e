defaults:
  - common
  - _self_
  - task: arithmetic
  - backbone: mini
  - sampler: unmask
  - planner: default
  - trainer: default
  - logger: wandb
  - experiment: null

job: planner

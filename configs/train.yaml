defaults:
  - common
  - _self_
  - backbone: mini
  - task: arithmetic
  - sampler: unmask
  - planner: default
  - trainer: default
  - logger: wandb
  - experiment: null

job: planner

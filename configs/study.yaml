defaults:
  - common
  - _self_
  - task: arithmetic
  - backbone: mini
  - sampler: unmask
  - planner: opening
  - correction: high_quality
  - metrics: basic
  - study: grid
  - trainer: default
  - logger: wandb
  - experiment: null

job: study

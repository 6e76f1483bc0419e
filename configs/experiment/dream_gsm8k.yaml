# @package _global_
# The setting of Kim et al.
defaults:
  - override /backbone: dream
  - override /task: gsm8k
  - override /sampler: paper

corrects: false # in `evaluate`, unless you choose a correction

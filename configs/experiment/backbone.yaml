# @package _global_
# For `redraft train`. It learns generated arithmetic, or the text in task.path.
defaults:
  - override /task: text
  - override /planner: none

job: backbone
batch_size: 64
model:
  width: 64
  layers: 4
  heads: 4
  length: 24
  vocab_size: 1024
  p_uniform: 0.1
  steps: 7000
  lr: 6.0e-3
  weight_decay: 0.05

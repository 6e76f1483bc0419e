# @package _global_
# It knows one task.
defaults:
  - override /task: sudoku_grid

backbone:
  _target_: redraft.backbones.Checkpoint
  path: bundled:mini_sudoku
sampler: {steps: 4}

# @package _global_
defaults:
  - override /metrics: none

study:
  _target_: redraft.studies.main_table.MainTable
  budgets: [4, 5, 6, 8, 12, 24]
  pool_sizes: [1, 4, 8, 64]
  eos_anneal: 3.0
  block_length: 8
  repeats: 1

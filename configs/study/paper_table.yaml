# @package _global_
# The main table at the budgets of Kim et al.
defaults: [main_table, _self_]

study:
  budgets: [32, 64, 128]
  block_length: 32

# @package _global_
defaults:
  - override /metrics: none
  - override /correction: none

study:
  _target_: redraft.studies.frontier.Frontier

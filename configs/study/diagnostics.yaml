# @package _global_
defaults:
  - override /metrics: none

study:
  _target_: redraft.studies.diagnostics.Diagnostics
  eos_anneal: 3.0
  draws: 8
  random_at: [0.0, 0.25, 0.5]
  anchors: [0.125, 0.25, 0.5]

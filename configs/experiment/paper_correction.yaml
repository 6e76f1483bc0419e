# @package _global_
# Zhang et al.: 1,000 unconditional samples of GIDD-base. For `evaluate`, and for `study` with
# study=grid or study=allocation.
defaults:
  - override /backbone: gidd_base
  - override /task: text
  - override /sampler: ancestral
  - override /correction: high_quality
  - override /metrics: paper

task: {limit: 1000}
sampler: {steps: 128}

# @package _global_
# The setting of LLaDA2.0-mini's model card, with a shorter window.
defaults:
  - override /backbone: llada2
  - override /task: gsm8k
  - override /metrics: none

sampler: {length: 2048, steps: 2048, block_length: 32, threshold: 0.95}
corrects: false

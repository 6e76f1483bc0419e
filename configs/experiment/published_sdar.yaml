# @package _global_
# SDAR's setting for GSM8K.
defaults:
  - override /backbone: sdar
  - override /task: gsm8k
  - override /metrics: none

sampler: {length: 4096, steps: 4096, block_length: 4}
corrects: false

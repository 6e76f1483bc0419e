# @package _global_
# dllm's setting for GSM8K.
defaults:
  - override /backbone: qwen3_bd3lm
  - override /task: gsm8k
  - override /metrics: none

sampler: {length: 256, steps: 256, block_length: 32, schedule: rounded}
corrects: false

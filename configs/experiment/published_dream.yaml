# @package _global_
# Dream-Instruct's setting for GSM8K, as dllm reproduces it.
defaults:
  - override /backbone: dream
  - override /task: gsm8k
  - override /metrics: none

sampler: {length: 256, steps: 256, order: entropy, temperature: 0.1, top_p: 0.9}
corrects: false

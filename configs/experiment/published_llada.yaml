# @package _global_
# LLaDA-8B-Base's setting for GSM8K, as dllm reproduces it.
defaults:
  - override /backbone: llada
  - override /task: gsm8k
  - override /metrics: none

sampler: {length: 256, steps: 256}
backbone: {path: GSAI-ML/LLaDA-8B-Base}
corrects: false

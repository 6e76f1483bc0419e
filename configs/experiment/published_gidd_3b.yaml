# @package _global_
# The perplexity bound of the drafts in task.path.
defaults:
  - override /backbone: gidd_3b
  - override /task: text
  - override /metrics: none

metrics:
  self_ppl: {_target_: redraft.metrics.SelfPerplexity, points: 128}
corrects: false
needs_file: true

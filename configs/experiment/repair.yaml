# @package _global_
# For `redraft evaluate`: mend the English text in task.path.
defaults:
  - override /backbone: roberta
  - override /task: text
  - override /correction: careful
  - override /metrics: changes

needs_file: true

# @package _global_
# For `redraft train`. It learns generated arithmetic, or the text in task.path.
defaults:
  - override /task: text
  - override /planner: none

job: backbone
model: {_target_: redraft.tasks.corpus.BackboneRecipe}

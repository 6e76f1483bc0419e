# @package _global_
# For `redraft train`. It learns generated arithmetic, another task's answers, or the rows in task.path.
defaults:
  - override /task: text
  - override /planner: none

job: backbone
model: {_target_: redraft.tasks.corpus.BackboneRecipe}

# @package _global_
# It has never seen a mask.
defaults:
  - override /sampler: adaptive

backbone:
  _target_: redraft.backbones.Checkpoint
  path: dvruette/gidd-unif-3b

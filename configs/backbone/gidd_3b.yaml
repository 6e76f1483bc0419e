# @package _global_
backbone:
  _target_: redraft.backbones.Checkpoint
  path: dvruette/gidd-unif-3b

has_masks: false # so the sampler is `adaptive`, unless you choose one

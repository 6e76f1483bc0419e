# Kim et al., 2026. Lines marked "ours" are not known from the paper.
defaults: [opening, _self_]

pool: {kind: random, size: 32}
give_up_after: null
candidates: 32
architecture:
  width: 128
  position_size: 16
  layers: 2
  feed_forward: 512 # ours
  dropout: 0.1 # ours
  normalize: false
lr: 1.0e-4
batch_size: 256
centre: false
validation_share: 0.1 # ours

defaults: [paper, _self_]

pool: {kind: mixed, size: 16}
give_up_after: 8
architecture: {width: 64, feed_forward: 128, dropout: 0.0, normalize: true}
lr: 1.0e-3
centre: true
validation_share: 0.15

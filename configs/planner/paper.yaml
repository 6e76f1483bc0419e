# Kim et al., 2026. Lines marked "ours" are not known from the paper.
_target_: redraft.planning.recipe.Recipe
path: null
pool: {kind: random, size: 32}
give_up_after: null
candidates: 32
architecture:
  width: 128
  position_size: 16
  layers: 2
  heads: 4 # ours
  feed_forward: 512 # ours
  dropout: 0.1 # ours
  normalize: false
lr: 1.0e-4
weight_decay: 0.01 # ours
batch_size: 256
epochs: 10 # ours
centre: false
validation_share: 0.1 # ours
fluency_model: openai-community/gpt2-large # labels open text that has no task.reward

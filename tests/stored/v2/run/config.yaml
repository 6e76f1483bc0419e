run_dir: run
cache_dir: runs/cache
seed: 0
batch_size: null
job: evaluate
backbone:
  _target_: redraft.backbones.Checkpoint
  path: mini
  dtype: auto
task:
  _target_: redraft.tasks.Arithmetic
  path: null
  limit: 3
  train_path: null
  train_limit: null
  prompt: null
  prompt_file: null
  prefill: null
  reward: null
  seed: 0
sampler:
  _target_: redraft.decoding.unmask.Unmask
  steps: null
  length: null
  order: confidence
  schedule: even
  block_length: null
  temperature: 0.0
  eos_anneal: null
  threshold: null
  cache: none
planner:
  path: null
correction:
  _target_: redraft.decoding.correct.Corrector
  method: auto
  groups: 6
  error_rate: 0.1
  selector: nll
  steps: 8
  k: 1
  temperature: 0.1
  alpha: 0.9
  min_gain: null
  protect: []
metrics:
  self_ppl:
    _target_: redraft.metrics.SelfPerplexity
    points: 16
    eps: null
  self_accuracy:
    _target_: redraft.metrics.SelfAccuracy
  entropy:
    _target_: redraft.metrics.Entropy
  repetition:
    _target_: redraft.metrics.Repetition
  bleu:
    _target_: redraft.metrics.Bleu
  changed_tokens:
    _target_: redraft.metrics.ChangedTokens
trainer:
  accelerator: auto
  devices: 1
  num_nodes: 1
logger:
  kind: none

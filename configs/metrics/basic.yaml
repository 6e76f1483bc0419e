# Accuracy is always reported where the task has a reward. Drop a metric with metrics.NAME=null.
self_ppl: {_target_: redraft.metrics.SelfPerplexity}
self_accuracy: {_target_: redraft.metrics.SelfAccuracy}
entropy: {_target_: redraft.metrics.Entropy}
repetition: {_target_: redraft.metrics.Repetition}
bleu: {_target_: redraft.metrics.Bleu}
changed_tokens: {_target_: redraft.metrics.ChangedTokens}
gleu: {_target_: redraft.metrics.Gleu} # These two, only with a `reference` column.
errors: {_target_: redraft.metrics.Errors}

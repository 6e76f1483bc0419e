# What correction changed, which takes no model. The last two need a `reference` column.
bleu: {_target_: redraft.metrics.Bleu}
changed_tokens: {_target_: redraft.metrics.ChangedTokens}
gleu: {_target_: redraft.metrics.Gleu}
errors: {_target_: redraft.metrics.Errors}

defaults: [basic, _self_]

gen_ppl: {_target_: redraft.metrics.GenerativePerplexity}
similarity: {_target_: redraft.metrics.Similarity}

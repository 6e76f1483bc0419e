defaults: [basic, _self_]

gen_ppl:
  _target_: redraft.metrics.GenerativePerplexity
  model: openai-community/gpt2-large
similarity:
  _target_: redraft.metrics.Similarity
  model: sentence-transformers/all-MiniLM-L6-v2
  adapter: null

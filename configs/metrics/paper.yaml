defaults: [judge, _self_]

self_ppl: {points: 32, eps: 1.0e-4}
similarity:
  model: jinaai/jina-embeddings-v3-hf # CC BY-NC 4.0: for non-commercial use only
  adapter: text_matching

defaults: [nll, _self_]

steps: 256
k: 8
temperature: 1.0

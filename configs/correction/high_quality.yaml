defaults: [nll, _self_]

steps: 128
k: 2
temperature: 1.0

defaults: [nll, _self_]

steps: 8
k: 8
temperature: 0.1

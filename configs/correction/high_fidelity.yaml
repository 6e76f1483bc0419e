defaults: [nll, _self_]

steps: 16
k: 1
temperature: 0.1

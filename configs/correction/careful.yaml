defaults: [nll, _self_]

steps: 32
k: 1
temperature: 0.0
min_gain: 2.0

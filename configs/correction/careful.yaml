defaults: [nll, _self_]

steps: 32
k: 2
temperature: 0.0
min_gain: 2.0

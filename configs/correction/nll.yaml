_target_: redraft.decoding.correct.Corrector
selector: nll
steps: 8
k: 1
temperature: 0.1
alpha: 0.9 # for nll_dynamic
min_gain: null # nats by which a candidate must beat the current token
method: auto # direct, probe
groups: 6 # for probe
error_rate: 0.1 # for probe

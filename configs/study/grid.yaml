# The 136 settings of Table 4 in Zhang et al.
_target_: redraft.studies.grid.Grid
blocks:
  - correction.selector: confidence
    correction.temperature: 0.1
    correction.k: [1, 8]
    correction.steps: [1, 4, 8, 16, 32, 64, 128, 256]
  - correction.selector: nll
    correction.temperature: [0.01, 0.1, 1.0]
    correction.k: [1, 2, 4, 8]
    correction.steps: [1, 4, 8, 16, 32, 64, 128, 256]
  - correction.selector: nll_dynamic
    correction.temperature: [0.01, 0.1, 1.0]
    correction.alpha: 0.9
    correction.steps: [1, 4, 8, 16, 32, 64, 128, 256]

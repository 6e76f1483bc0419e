- correction.selector: [confidence, nll]
  correction.k: [1, 8]
  correction.temperature: [0.1, 1.0]
  correction.steps: [1, 4, 16]
- correction.selector: nll_dynamic
  correction.steps: [1, 4, 16]

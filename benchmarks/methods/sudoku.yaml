confidence:
margin: {sampler.order: margin}
entropy: {sampler.order: entropy}
margin, revised: {sampler.order: margin, sampler.revise: replace}
threshold 0.92: {sampler.threshold: 0.92, sampler.schedule: single}
planner: {planner.path: [runs/sudoku0, runs/sudoku1, runs/sudoku2]}

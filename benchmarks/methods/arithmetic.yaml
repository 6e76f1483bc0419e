confidence:
left to right: {sampler.order: left_to_right}
blocks of 8: {sampler.block_length: 8}
spaced: {sampler.order: spaced}
entropy bound: {sampler.order: entropy_bound, sampler.order.gamma: 4, sampler.schedule: single}
threshold 0.4: {sampler.threshold: 0.4, sampler.schedule: single}
threshold 0.4, revised: {sampler.threshold: 0.4, sampler.schedule: single, sampler.revise: replace}
confidence, revised: {sampler.revise: replace}
left to right, revised: {sampler.order: left_to_right, sampler.revise: replace}
planner: {planner.path: [runs/seed0, runs/seed1, runs/seed2]}

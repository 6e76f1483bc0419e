confidence: {sampler.revise: [replace, remask]}
left to right: {sampler.order: left_to_right, sampler.revise: [replace, remask]}
confidence, corrected: {correction.steps: [1, 2], correction.k: [2, 24], correction.temperature: 0, correction.min_gain: 1}
left to right, corrected: {sampler.order: left_to_right, correction.steps: [1, 2], correction.k: [2, 24], correction.temperature: 0, correction.min_gain: 1}

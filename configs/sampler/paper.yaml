# The planner paper's window and tightest budget.
defaults: [unmask, _self_]

steps: 32
length: 256
schedule: progressive

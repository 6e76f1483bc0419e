_target_: redraft.studies.allocation.Allocation
budgets: [64, 128, 256]
shares: [0.0625, 0.125, 0.25, 0.5, 0.75, 1.0]

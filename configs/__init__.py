"""One root file a job, option groups, experiment presets and sweeps."""

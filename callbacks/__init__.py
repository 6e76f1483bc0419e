"""What a Trainer writes: records, checkpoints, weights and progress."""

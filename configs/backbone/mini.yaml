_target_: redraft.backbones.Checkpoint

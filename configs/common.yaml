run_dir: null # runs/<job>-<hash of the settings>
cache_dir: runs/cache # rollouts and judge replies
seed: 0
batch_size: null # sequences a forward pass: 256 for a miniature, else 16

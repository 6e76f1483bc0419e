defaults: [text, _self_]

# A key, if the server wants one, goes in the environment variable REDRAFT_JUDGE_API_KEY.
judge: {_target_: redraft.metrics.Judge}

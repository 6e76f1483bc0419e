defaults: [text, _self_]

# A key, if the server wants one, goes in the environment variable REDRAFT_JUDGE_API_KEY.
judge:
  _target_: redraft.metrics.Judge
  model: gemma3:12b
  url: http://localhost:11434/v1
  prompt_file: null
  max_tokens: 800
  concurrency: 8
  timeout: 600

defaults: [mini, _self_]

path: dllm-hub/Qwen3-0.6B-diffusion-bd3lm-v0.1

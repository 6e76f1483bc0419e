defaults: [mini, _self_]

path: dllm-hub/Qwen3-0.6B-diffusion-mdlm-v0.1

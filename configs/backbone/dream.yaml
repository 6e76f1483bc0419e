path: Dream-org/Dream-v0-Instruct-7B
dtype: auto

path: GSAI-ML/LLaDA-8B-Instruct
dtype: auto

path: FacebookAI/roberta-base
dtype: auto

path: mini
dtype: auto

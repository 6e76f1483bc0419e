path: dvruette/gidd-base-p_unif-0.2
dtype: auto

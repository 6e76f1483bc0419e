path: dvruette/gidd-small-p_unif-0.2
dtype: auto

_target_: redraft.planning.recipe.Recipe

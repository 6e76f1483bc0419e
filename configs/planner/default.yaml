_target_: redraft.planning.recipe.StepRecipe

_target_: redraft.editing.Editor

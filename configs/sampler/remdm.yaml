_target_: redraft.decoding.remdm.Remdm

_target_: envs.retrieval.BM25
k1: 1.2
b: 0.75
title_weight: 3  # how many times a title's words count

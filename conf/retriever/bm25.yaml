_target_: envs.retrieval.BM25
k1: 1.2
b: 0.75

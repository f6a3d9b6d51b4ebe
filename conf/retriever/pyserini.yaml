_target_: envs.retrieval.Pyserini
lucene: null  # the folder of a Lucene index that exists; null builds one
k1: 1.2
b: 0.75
title_weight: 3  # how many times a title's words count, in an index that is built here

_target_: envs.retrieval.Dense
index: flat  # flat is exact, hnsw is fast, and ivfpq is small
links: 32  # hnsw: neighbours of each passage
code_bytes: 96  # ivfpq: for each passage
effort: 128  # hnsw: candidates that a search keeps; ivfpq: lists that it reads
adopt: null  # a faiss index of the corpus that is used as it is, such as Search-R1's e5_Flat.index
encoder:
  _target_: apex.models.DualEncoder
  model: intfloat/e5-small-v2  # any encoder; it is pooled as its sentence-transformers files say, or else by the mean
  query_prefix: "query: "
  passage_prefix: "passage: "
  max_tokens: 256
  device: auto

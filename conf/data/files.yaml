_target_: envs.datasets.Files
train: null    # a file, a folder or glob of files, hub:NAME[:CONFIG]:SPLIT, or a list of those
eval: null     # the same; several are reported apart
val: null      # null: cut from train
max_train: null  # the most questions that are taken from each train file, as a fixed random sample; null: all
max_eval: null   # the same, for each eval file
weights: null  # each train file's share of the draws; null: by their sizes
corpus: null   # files of passages, a folder of documents, or an `apex index`; null: pooled from the passages of all those files
pool: false    # true: their passages are added to `corpus`
chunk_words: 100     # in a passage cut from a folder of documents
fields: null         # the paths of the fields, for a layout that is not recognised
corpus_fields: null  # the same, for the corpus
encoding: null       # of CSV and text files, such as cp1252; null: UTF-8, or what a byte-order mark says

# VS-GATs as printed: a 1024-d semantic update, and GoogleNews word2vec, which you supply.
_base_ = ["../vsgat_r50.py"]

model = dict(
    head=dict(semantic_channels=1024),
    word_vectors="data/GoogleNews-vectors-negative300.bin",
)

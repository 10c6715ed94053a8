# The control of upt_small.py and pvic_small.py: the layout VS-GAT, on the same photographs and with
# UPT's boxes. It reads no pixels. 16 images a step; 8 epochs. See docs/models.md.
_base_ = ["../upt/upt_small.py"]

model = dict(
    head=dict(
        _delete_=True,
        type="VSGATHead",
        feature_channels=0,
        channels=192,
        semantic_channels=64,
        layout_channels=64,
        dropout=0,
        standardize_words=True,
        readout_layers=2,
    ),
    word_vectors="hf://sentence-transformers/all-MiniLM-L6-v2",
)

# The semantic update at the 1024 channels that VS-GATs states; its release uses the words' width.
_base_ = ["../vsgat_r50.py"]

model = dict(head=dict(semantic_channels=1024))

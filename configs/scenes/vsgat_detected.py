# VS-GAT on the boxes and fc7 features of scenes/detector.py. 16 images a step; 20 epochs.
_base_ = ["../custom/vsgat.py"]

data = dict(_delete_=True, type="SceneDataset", count=2000)
train_cfg = dict(max_epochs=20, val_interval=5)

# VS-GAT with CADG-JSD on its readout, under the zero-shot protocol RF-UC: both papers at once.
# 32 images a step; 300 epochs.
_base_ = ["zero_shot/vsgat_rf_uc.py"]

model = dict(loss_hooks=[dict(type="CADGJSD")])

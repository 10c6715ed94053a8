# A control: the baseline on the same scenes, with every object drawn as a grey disc.
_base_ = ["baseline.py"]

data = dict(blank_objects=True)

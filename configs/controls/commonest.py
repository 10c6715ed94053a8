# A control for the novel split: always answer the commonest verbs, whatever the object.
_base_ = ["../frequency.py"]

model = dict(head=dict(given_object=False))

# The default model's form of language.py: it finds small people, looks at each of them, and
# tells neighbours apart. The fusion is fitted to these views, on V-COCO's training photographs.
_base_ = ["language.py"]

model = dict(
    instances=dict(max_per_class=500, max_per_image=500, tiles=True),
    encoder=dict(first_pass=True, max_crops=None, min_worth=0.2, views=True),
    head=dict(
        fusion=dict(
            background=1.2,
            gain=0.33,
            neutral=-2.7,
            plain_sight=-0.4,
            object_score=1.4,
            verbs_at_body=["hold"],
            runner_up=0.7,
            gap=0.5,
            overlap=3.0,
            verb_bias=dict(hold=0.4),  # To find more of what is held, at some cost in precision.
        )
    ),
)

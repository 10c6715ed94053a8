"""Generated cases, scored by the official evaluators.

``official_aps.json`` has what they gave for the truths written here and for `--export` of the
predictions: ho-rcnn's ``VOCevaldet_bboxpair.m`` under Octave, and v-coco's ``vsrl_eval.py``
under NumPy 2. A change to a generator needs a new run of them. Boxes are small and whole, so that
one pixel decides many matches.
"""

import json
from itertools import count
from pathlib import Path
from random import Random

import pytest

from mmhoi.structures.coco import VCOCO_ROLES
from mmhoi.structures.hico import hico_vocabulary
from tests.annotation_makers import make_predictions, write_predictions

EXPECTED = Path(__file__).parents[1] / "data" / "official_aps.json"


class Draws(Random):
    """Python keeps the stream of `random` alone the same in every version."""

    def below(self, limit):
        return int(self.random() * limit)

    def pick(self, items):
        return items[self.below(len(items))]

    def box(self):
        x, y = 3 + self.below(10), 3 + self.below(10)
        return [x, y, x + 8 + self.below(8), y + 8 + self.below(8)]

    def near(self, box):
        return [side + self.below(5) - 2 for side in box]


def write_hico_case(folder):
    """Scores tie, and the last class has no detection. No count of true pairs is a multiple of 5,
    where Octave's grid of recalls could differ from MATLAB's."""
    draws, classes = Draws(0), hico_vocabulary().combination_names()
    names = [f"HICO_test2015_{number:08d}.jpg" for number in range(1, 31)]
    pairs = {name: {"boxes_h": [], "boxes_o": [], "hoi": []} for name in names}
    found = {name: [] for name in names}
    for hoi, size in zip(range(0, 600, 50), (1, 2, 3, 4, 7, 9, 13, 17, 24, 36, 51, 3), strict=True):
        for _ in range(size):
            name, person, obj = draws.pick(names[:20]), draws.box(), draws.box()
            for key, box in (("boxes_h", person), ("boxes_o", obj)):
                pairs[name][key].append([box[0] + 1, box[1] + 1, *box[2:]])
            pairs[name]["hoi"].append(hoi)
            for _ in range(draws.below(4) * (hoi < 550)):
                where = name if draws.below(5) else draws.pick(names)
                boxes = draws.near(person), draws.near(obj)
                found[where].append((*classes[hoi], *boxes, draws.below(40) / 40))
    truth = {"annotation": list(pairs.values()), "filenames": names, "size": [[32, 32]] * 30}
    (folder / "truth.json").write_text(json.dumps(truth))
    write_predictions(folder / "found.jsonl", make_predictions(found))


def write_vcoco_case(folder):
    """Some people are not annotated, some roles are missing, and `smile` has no detection."""
    draws, ids, scores = Draws(1), count(1), (n * 7919 % 10007 / 10007 for n in count(1))
    images, boxes, found, people = [], [], {}, []
    for image in range(1, 25):
        name = f"COCO_val2014_{image:012d}.jpg"
        images.append({"id": image, "file_name": name, "width": 26, "height": 26})
        own, found[name] = {next(ids): draws.box() for _ in range(6)}, []
        for place, (key, (x1, y1, x2, y2)) in enumerate(own.items()):
            box = {"id": key, "image_id": image, "bbox": [x1, y1, x2 - x1, y2 - y1], "area": 1}
            boxes.append(box | {"category_id": 1 if place < 3 else 47, "iscrowd": 0})
        people += [(image, name, key, own) for key in list(own)[image % 2 :][:2]]
    actions = []
    for action, roles in VCOCO_ROLES.items():
        labels = [int(draws.below(4) == 0) for _ in people]
        objs = [[draws.pick([0, *list(own)[3:]]) for *_, own in people] for _ in roles]
        keys = [key for _, _, key, _ in people]
        record = {"action_name": action, "role_name": ["agent", *roles], "label": labels}
        record |= {"image_id": [image for image, *_ in people], "ann_id": keys}
        actions.append(record | {"role_object_id": sum(objs, keys)})
        for row, (_, name, key, own) in enumerate(people):
            for _ in range(draws.below(2 + 2 * labels[row]) * (action != "smile")):
                person = draws.near(own[key])
                found[name].append((action, None, person, None, next(scores)))
                for role, column in zip(roles, objs, strict=True):
                    obj = own.get(column[row] if draws.below(4) else draws.pick([0, *own]))
                    ends = obj and "cup", person, obj and draws.near(obj)
                    found[name].append((f"{action}_{role}", *ends, next(scores)))
    categories = [{"id": 1, "name": "person"}, {"id": 47, "name": "cup"}]
    coco = {"images": images, "annotations": boxes, "categories": categories}
    (folder / "coco.json").write_text(json.dumps(coco))
    (folder / "truth.json").write_text(json.dumps(actions))
    write_predictions(folder / "found.jsonl", make_predictions(found))


@pytest.mark.parametrize(
    ("metric", "write", "options"),
    [("hico", write_hico_case, ()), ("vcoco", write_vcoco_case, ("--coco", "coco.json"))],
)
def test_every_class_has_the_official_ap(mmhoi, tmp_path, metric, write, options):
    write(tmp_path)
    expected = json.loads(EXPECTED.read_text())[metric]
    options = ("--metric", metric, "--per-class", "--json", *options)
    for files in (("found.jsonl", "--export", "exported"), ("exported",)):
        scores = json.loads(mmhoi("evaluate", "truth.json", *files, *options))
        per_class = {key: value for key, value in scores.items() if key.count("/") == 2}
        assert per_class == pytest.approx(expected, abs=1e-4)

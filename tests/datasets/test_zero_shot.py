import json

import pytest

from mmhoi.datasets.protocols import ignore_unseen_classes
from mmhoi.errors import InputError
from mmhoi.structures.hico import hico_vocabulary
from tests.annotation_makers import LEFT, RIGHT, make_truth

PROTOCOLS = {
    "rf-uc": ("rare_first", 120),
    "nf-uc": ("non_rare_first", 120),
    "uo": ("unseen_object", 100),
    "uv": ("unseen_verb", 84),
}


def hidden(protocol):
    rows = [(*names, LEFT, RIGHT) for names in hico_vocabulary().combination_names()]
    return ignore_unseen_classes(
        make_truth({"a": rows}, hico_vocabulary()), protocol
    ).ignored.nonzero()[0]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_number_of_unseen_classes(protocol):
    assert len(hidden(protocol)) == PROTOCOLS[protocol][1]


def test_the_classes_are_the_published_ones(real_data):
    ids = json.loads((real_data / "hico_20160224_det" / "zero_shot_unseen_ids.json").read_text())
    for protocol, (key, _) in PROTOCOLS.items():
        assert hidden(protocol).tolist() == sorted(ids[key])


def test_other_classes_are_refused():
    with pytest.raises(InputError, match="needs HICO-DET's classes"):
        ignore_unseen_classes(make_truth({"a": [("ride", "horse", LEFT, RIGHT)]}), "uv")

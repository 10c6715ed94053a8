import pickle

import numpy as np
from scipy.io import loadmat

from mmhoi.evaluation.alignment import align
from mmhoi.evaluation.export import export_hico, export_vcoco
from mmhoi.structures.hico import hico_vocabulary
from mmhoi.structures.predictions import ImagePrediction, Predictions
from tests.annotation_makers import FAR, LEFT, RIGHT, make_predictions, make_truth


def test_all_boxes(tmp_path):
    truth = make_truth({"a": [], "b": [], "c": []}, hico_vocabulary())
    rows = [("direct", "airplane", LEFT, RIGHT, 0.25), ("direct", "airplane", LEFT, FAR, 0.5)]
    found = make_predictions({"b": [*rows, ("eat", "airplane", LEFT, RIGHT, 1)]})
    export_hico(truth, align(truth, found), tmp_path / "detections.mat")
    cells = loadmat(tmp_path / "detections.mat")["all_boxes"]
    assert cells.shape == (600, 3) and sum(cell.size > 0 for cell in cells.flat) == 1
    assert cells[1, 1].tolist() == [
        [0, 0, 9, 9, 20, 0, 29, 9, 0.25],
        [0, 0, 9, 9, 50, 50, 59, 59, 0.5],
    ]


def test_the_vcoco_pickle_gives_a_second_object_its_own_record(tmp_path):
    name = "COCO_val2014_000000000404.jpg"
    truth = make_truth({name: []})
    columns = [LEFT, RIGHT], [0, 1], [1, 1], [0, 0, 0], [-1, 1, -1], [0, 1, 1], [0.9, 0.5, 0.25]
    image = ImagePrediction(name, *map(np.array, columns))
    found = Predictions.from_images([image], ["person", "cup"], ["hold", "hold_obj"])
    export_vcoco(truth, align(truth, found), tmp_path / "detections.pkl")
    first, second = pickle.loads((tmp_path / "detections.pkl").read_bytes())
    assert type(first) is dict and len(first) == len(second) == 2 + 26 + 25
    assert (first["image_id"], first["person_box"]) == (404, [0, 0, 9, 9])
    assert (first["hold_agent"], first["hold_obj"]) == (0.9, [20, 0, 29, 9, 0.5])
    np.testing.assert_array_equal(second["hold_obj"], [np.nan] * 4 + [0.25])
    assert np.isnan([second["hold_agent"], *first["cut_instr"]]).all()

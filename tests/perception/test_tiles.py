import cv2
import numpy as np
import pytest

from mmhoi.perception import Detections, Perception
from mmhoi.perception.selection import InstanceSelection
from mmhoi.structures.instances import Instances
from tests.model_makers import VOCABULARY


class BlobDetector:
    """Finds white boxes, surely only if they fill enough of what it is shown."""

    classes = VOCABULARY.objects
    name = "blobs"

    def __init__(self, least_share):
        self.least_share = least_share
        self.passes = 0

    def __call__(self, images):
        self.passes += len(images)
        return [self.detect(image) for image in images]

    def detect(self, image):
        x, y, width, height, area = cv2.connectedComponentsWithStats(image[..., 0])[2][1:].T
        scores = np.where(area / image[..., 0].size > self.least_share, 0.95, 0.4)
        boxes = np.stack([x, y, x + width, y + height], axis=1)
        return Detections(Instances.from_boxes(boxes, np.zeros(len(boxes)), scores))


def people_in(boxes, least_share, tiles=True):
    image = np.zeros((600, 900, 3), np.uint8)
    for x1, y1, x2, y2 in boxes:
        image[y1:y2, x1:x2] = 255
    detector = BlobDetector(least_share)
    selection = InstanceSelection(max_per_class=100, tiles=tiles)
    (found,) = Perception(VOCABULARY, detector, selection, None)([image])
    return sorted(found.boxes.astype(int).tolist()), detector.passes


FRONT = [[x, 480, x + 50, 580] for x in range(20, 850, 110)]
MIDDLE = [[x, 280, x + 20, 320] for x in range(30, 870, 70)]
BACK = [[x, 40, x + 20, 80] for x in range(30, 870, 70)]


@pytest.mark.parametrize(
    ("boxes", "least_share", "passes"),
    [
        (FRONT + MIDDLE + BACK, 0.005, 10),
        (FRONT + BACK, 0.005, 7),
        (BACK[:2], 0.003, 5),
        ([[100, 50, 400, 550]], 0.005, 1),
        ([], 1, 1),
    ],
    ids=["crowd", "crowd with an empty row", "distant", "ordinary", "nobody"],
)
def test_everyone_is_found_once_and_only_small_people_cost_tiles(boxes, least_share, passes):
    assert people_in(boxes, least_share) == (sorted(boxes), passes)


def test_other_models_detect_once():
    assert people_in(FRONT + BACK, 0.005, tiles=False) == (FRONT, 1)

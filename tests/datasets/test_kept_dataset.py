import pytest

from mmhoi.datasets.hoi_dataset import KeptDataset
from mmhoi.datasets.transforms import JitterBoxes, PackHOIInputs
from tests.annotation_makers import TRUTH_FILE


@pytest.mark.parametrize(("steps", "kept"), [([], True), ([JitterBoxes()], False)])
def test_samples_are_kept_unless_they_are_augmented(steps, kept):
    dataset = KeptDataset([*steps, PackHOIInputs()], ann_file=str(TRUTH_FILE))
    assert (dataset[0, 1] is dataset[0, 2]) == kept

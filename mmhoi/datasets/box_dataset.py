"""The boxes of an HOI dataset, for training an MMDetection detector."""

import hashlib
from typing import Any

import numpy as np

from mmhoi.datasets.image_check import check_images
from mmhoi.datasets.transforms import LoadImage
from mmhoi.files import cache_dir
from mmhoi.formats import write_annotations
from mmhoi.registry import DATASETS, TRANSFORMS
from mmhoi.structures.merging import with_boxes_merged

# isort: split
from mmdet.datasets import CocoDataset  # It imports only after mmhoi.registry.


@DATASETS.register_module()
class BoxDataset(CocoDataset):
    """MMDetection's `CocoDataset`, with its images and classes taken from an `HOIDataset`.

    `CocoDataset` alone silently drops the boxes of every class that its config does not list.

    Args:
        dataset: The type of the HOI dataset. Arguments not named here go to it.
    """

    def __init__(
        self,
        pipeline: list[Any],
        dataset: str = "HOIDataset",
        test_mode: bool = False,
        filter_cfg: dict[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        reading = {"pipeline": [LoadImage()], "lazy_init": True}
        source = DATASETS.build({"_scope_": "mmhoi", "type": dataset, **reading, **settings})
        check_images([source])
        annotations = with_boxes_merged(source.annotations)
        self.paths = {
            str(name): source.image_path(image) for image, name in enumerate(annotations.file_names)
        }
        self.apply_exif = annotations.apply_exif
        content = (annotations.file_names, annotations.sizes, annotations.boxes, annotations.labels)
        digest = hashlib.sha256(repr(annotations.vocabulary).encode())
        for array in (*content, annotations.box_images, annotations.crowd):
            digest.update(np.ascontiguousarray(array).tobytes())
        coco_file = cache_dir() / "boxes" / f"{digest.hexdigest()[:32]}.json"
        if not coco_file.exists():
            write_annotations(annotations, coco_file)
        super().__init__(
            ann_file=str(coco_file),
            data_prefix={"img": ""},
            metainfo={"classes": annotations.vocabulary.objects},
            pipeline=[TRANSFORMS.build({"_scope_": "mmdet", **step}) for step in pipeline],
            test_mode=test_mode,
            filter_cfg=filter_cfg,
        )

    def parse_data_info(self, raw_data_info: dict[str, Any]) -> dict[str, Any]:
        info = super().parse_data_info(raw_data_info)
        path = self.paths[raw_data_info["raw_img_info"]["file_name"]]
        return {**info, "img_path": path, "apply_exif": self.apply_exif}

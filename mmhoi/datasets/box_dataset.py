"""The boxes of an HOI dataset, for training an MMDetection detector."""

import hashlib

import numpy as np

from mmhoi.config_files import Config, MutableConfig
from mmhoi.datasets.image_check import check_images
from mmhoi.datasets.image_steps import Results
from mmhoi.datasets.transforms import LoadImage
from mmhoi.files import cache_dir
from mmhoi.formats import write_annotations
from mmhoi.registry import DATASETS, TRANSFORMS
from mmhoi.structures.merging import with_boxes_merged

# isort: split
from mmdet.datasets import CocoDataset  # It needs the patches that mmhoi.registry applies.


@DATASETS.register_module()
class BoxDataset(CocoDataset):
    """MMDetection's `CocoDataset`, with its images and classes taken from an `HOIDataset`.

    `CocoDataset` alone silently drops the boxes of every class that its config does not list.

    Args:
        dataset: The type of the HOI dataset. Arguments not named here go to it.
    """

    def __init__(
        self,
        pipeline: list[Config],
        dataset: str = "HOIDataset",
        test_mode: bool = False,
        filter_cfg: MutableConfig | None = None,
        **settings: object,
    ) -> None:
        defaults = {"pipeline": [LoadImage()], "lazy_init": True}
        source = DATASETS.build({"_scope_": "mmhoi", "type": dataset, **defaults, **settings})
        check_images([source])
        annotations = with_boxes_merged(source.annotations)
        self.paths = {
            str(name): source.image_path(image) for image, name in enumerate(annotations.file_names)
        }
        self.apply_exif = annotations.apply_exif
        # `CocoDataset` reads a file, so write one, named by its content.
        digest = hashlib.sha256(repr(annotations.vocabulary).encode())
        for field in ("file_names", "sizes", "boxes", "labels", "box_images", "crowd"):
            digest.update(np.ascontiguousarray(getattr(annotations, field)).tobytes())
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

    def parse_data_info(self, raw_data_info: Results) -> Results:
        info = super().parse_data_info(raw_data_info)
        path = self.paths[raw_data_info["raw_img_info"]["file_name"]]
        return {**info, "img_path": path, "apply_exif": self.apply_exif}

"""What the pipeline hands to the model for one image, and the model to the metrics."""

from mmengine.structures import BaseDataElement, InstanceData

from mmhoi.structures.predictions import ImagePrediction


class HOIDataSample(BaseDataElement):
    """One image's instances and pairs.

    The metainfo holds ``file_name``, ``img_shape`` (height and width as the model sees them),
    ``ori_boxes`` (the instances' boxes in the original pixels), the instances' named ``features``
    and their ``tracks`` and, from a dataset, ``img_id`` and ``img_path``.

    Attributes:
        instances: ``bboxes`` (N, 4), ``labels`` (N,) and ``scores`` (N,).
        pairs: ``indices`` (P, 2) of subject and object, the object being ``NO_OBJECT`` where
            a subject acts alone. In training also ``positive`` and ``ignored``, both (P, V).
        prediction: What the model found.
    """

    instances: InstanceData
    pairs: InstanceData
    prediction: ImagePrediction

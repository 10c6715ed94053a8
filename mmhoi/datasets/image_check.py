"""A quick look at every picture that a run will read, before its first step."""

from collections.abc import Iterable

from mmengine.dist import all_gather_object, get_dist_info

from mmhoi.datasets.hoi_dataset import HOIDataset
from mmhoi.errors import InputError
from mmhoi.notices import printable

MOST_LISTED = 200


def check_images(datasets: Iterable[HOIDataset]) -> None:
    """List the pictures that are missing, corrupt or of the wrong size. The ranks share them."""
    read = (dataset for dataset in datasets if dataset.reads_pixels)
    pictures = list(dict.fromkeys(picture for dataset in read for picture in dataset.image_files()))
    rank, ranks = get_dist_info()
    own = [fault for picture in pictures[rank::ranks] if (fault := picture.fault())]
    faults = sorted(printable(fault) for theirs in all_gather_object(own) for fault in theirs)
    if len(faults) == 1:
        raise InputError(faults[0])
    if faults:
        # With all of them gone, it is the folder that is wrong.
        listed = faults[: 3 if len(faults) == len(pictures) else MOST_LISTED]
        more = [f"and {len(faults) - len(listed):,} more"] if len(faults) > len(listed) else []
        title = f"{len(faults):,} of {len(pictures):,} pictures cannot be used:"
        raise InputError("\n  ".join([title, *listed, *more]))

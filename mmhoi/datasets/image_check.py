"""A quick check of every image that a run will read, before its first step."""

from collections.abc import Sequence

from mmengine.dist import all_gather_object, get_dist_info

from mmhoi.datasets.hoi_dataset import HOIDataset
from mmhoi.errors import InputError
from mmhoi.notices import printable

MAX_LISTED = 200


def check_images(datasets: Sequence[HOIDataset]) -> None:
    """Raise an error that lists the images that are missing, corrupt or of the wrong size."""
    files = [file for dataset in datasets if dataset.reads_pixels for file in dataset.image_files()]
    files = list(dict.fromkeys(files))
    rank, world_size = get_dist_info()
    local = [problem for file in files[rank::world_size] if (problem := file.problem())]
    problems = sorted(printable(problem) for part in all_gather_object(local) for problem in part)
    if not problems:
        return
    # If every image fails, the folder is wrong, and a few examples are enough.
    lines = problems[: 3 if len(problems) == len(files) else MAX_LISTED]
    if len(problems) > len(lines):
        lines.append(f"and {len(problems) - len(lines):,} more")
    if len(problems) > 1:
        lines.insert(0, f"{len(problems):,} of {len(files):,} pictures cannot be used:")
    raise InputError("\n  ".join(lines))

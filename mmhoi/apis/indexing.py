"""`index`: from images and videos to an index that `Archive` searches."""

from collections.abc import Callable, Iterable
from pathlib import Path

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.index.indexer import Indexer, Summary
from mmhoi.index.vectors import manifest_of
from mmhoi.inference.loading import load_checkpoint
from mmhoi.inference.predictor import Predictor
from mmhoi.inference.torch_backend import TorchBackend
from mmhoi.io.sources import list_sources
from mmhoi.ranks import Ranks


def index(
    inputs: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    model: PathLike | None = None,
    device: str | None = None,
    precision: str = "auto",
    progress: bool = False,
    on_error: Callable[[InputError], None] | None = None,
    ranks: Ranks | None = None,
) -> Summary:
    """Make an index of some images, videos and folders, or bring one up to date.

    >>> index("photos/", "index")
    Summary(embedded=12, without_subjects=1, reused=0, unchanged=400, dropped=2, total=412)

    Args:
        on_error: Called for each file that cannot be read in full. The others are then done.
        ranks: Processes that share the work.
    """
    folder = Path(out)
    sources = list_sources(inputs, folder)
    if not sources:
        raise InputError("name at least one image, video or folder to index")
    for source in sources:
        if not isinstance(source.content, Path):
            raise InputError(
                f"{source.name}: only files can be indexed, as a hit leads to its file"
            )
        if not source.content.exists():
            raise InputError(f"{source.content}: no such file or folder")
    loaded = load_checkpoint(model, device, precision)
    predictor = Predictor(TorchBackend(loaded))
    return Indexer(predictor, manifest_of(loaded, model), folder, on_error, ranks)(
        sources, progress
    )

"""Size limits on input. Each is well above what real data needs."""

from typing import Annotated

from msgspec import Meta

MAX_PIXELS = 80_000_000
MAX_INSTANCES = 500  # per image, as input to a model
MAX_FILE_BYTES = 4 * 2**30  # annotations and predictions
MAX_NESTING = 100  # levels of lists and objects in a JSON file
MAX_COORDINATE = 10**9  # of a box or an image side, in pixels
MAX_DOWNLOAD_BYTES = 2**28  # of an image at a URL


# The ranges that msgspec holds a stored model's settings to.
Side = Annotated[int, Meta(ge=1, le=2**14)]
Threshold = Annotated[float, Meta(ge=-1e6, le=1e6)]

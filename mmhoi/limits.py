"""Size limits on input. Each is well above what real data needs."""

MAX_PIXELS = 80_000_000
MAX_INSTANCES = 500  # per image, as input to a model
MAX_FILE_BYTES = 4 * 2**30  # annotations and predictions
MAX_NESTING = 100  # levels of lists and objects in a JSON file
MAX_COORDINATE = 10**9  # of a box or an image side, in pixels
MAX_DOWNLOAD_BYTES = 2**28  # of an image at a URL

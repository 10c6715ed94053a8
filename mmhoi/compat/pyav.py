"""PyAV before 19 refuses a video with a tag that is not UTF-8, unless an argument allows it.

PyAV 19 has no such argument, and Python 3.10 gets no PyAV newer than 17.
"""

from typing import Any

import av

# Keyword arguments for `av.open`.
ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
)

"""A script that times calls from Python. It keeps to what release 0.2.0 documents."""

import json
import sys
import time
from statistics import mean, median

from mmhoi.apis import HOIInferencer

NEW_PHRASES = ("polishing a shoe", "grooming a horse", "juggling", "towing a boat", "tying a knot")
OBJECTS = [{"label": name, "bbox": [10, 10, 90, 90]} for name in ("horse", "boat")]


def main() -> None:
    model, photographs, large, crowd, phrases = json.loads(sys.argv[1])
    inferencer = HOIInferencer(model)

    def seconds(inputs: list[str], find: list[str] | None = None) -> float:
        start = time.perf_counter()
        inferencer(inputs, find=find)
        return (time.perf_counter() - start) / len(inputs)

    seconds(photographs[:2])
    each = [seconds([file]) for file in photographs]
    figures = {
        "a photograph": mean(each),
        "the median photograph": median(each),
        "a photograph of a list": seconds(photographs),
        "12 megapixels": seconds([large]),
        "a crowd": seconds([crowd]),
    }
    if phrases:
        seconds(photographs[:1], phrases)
        figures["a photograph, 1 phrase"] = seconds(photographs, phrases[:1])
        figures["a photograph, 100 phrases"] = seconds(photographs, phrases)
        # No person is given, so no image is looked at, and the phrase is all that costs.
        start = time.perf_counter()
        for phrase in NEW_PHRASES:
            inferencer(photographs[0], find=phrase, boxes=OBJECTS)
        figures["a new phrase"] = (time.perf_counter() - start) / len(NEW_PHRASES)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()

"""Hypothesis strategies for the rows of `make_truth` and `make_predictions`."""

from hypothesis import strategies as st

from mmhoi.structures.names import name_key

# Any script, with quotes and markup, but without what XML cannot hold.
NAMES = st.text(st.characters(categories=("L", "N", "P", "S")), min_size=1, max_size=6).filter(
    name_key
)
FILE_NAMES = st.lists(NAMES, min_size=1, max_size=2).map(lambda words: " ".join(words) + ".jpg")
SCORES = st.floats(0, 1)


@st.composite
def boxes(draw, step=0.25, side=100):
    """A box in an image of ``side`` pixels, with corners on a grid."""
    (x1, x2), (y1, y2) = (
        sorted(draw(st.sets(st.integers(0, int(side / step)), min_size=2, max_size=2)))
        for _ in "xy"
    )
    hair = 3 if x2 * step <= 2 and y2 * step <= 2 else 0  # Or it would look scaled to 0-1.
    return x1 * step, y1 * step, x2 * step + hair, y2 * step + hair


def distinct_names(size):
    return st.lists(NAMES, min_size=1, max_size=size, unique_by=name_key).map(st.sampled_from)


@st.composite
def images(draw, verbs=None, objects=None, box=None, names=FILE_NAMES, last=None):
    """A few images, each with rows of (verb, object, subject box, object box[, last]).

    The first image has a row. An object of None has no box.
    """
    verbs = st.sampled_from(verbs) if verbs else draw(distinct_names(3))
    objects = st.sampled_from(objects) if objects else draw(distinct_names(3)) | st.none()
    box = boxes() if box is None else box
    rows = st.tuples(verbs, objects, box, box, *([] if last is None else [last])).map(
        lambda row: row if row[1] else (*row[:3], None, *row[4:])
    )
    file_names = draw(st.lists(names, min_size=1, max_size=4, unique=True))
    return {
        name: draw(st.lists(rows, min_size=int(number == 0), max_size=5))
        for number, name in enumerate(file_names)
    }

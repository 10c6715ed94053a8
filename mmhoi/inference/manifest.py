"""``model.json``: all of an exported model but its graphs."""

from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Annotated, Literal
from zlib import crc32

import msgspec
from msgspec import Meta, Struct, field

from mmhoi.checkpoint.paths import MANIFEST
from mmhoi.errors import InputError
from mmhoi.limits import Side, Threshold
from mmhoi.perception.selection import InstanceSelection
from mmhoi.structures.actions import Action
from mmhoi.structures.lessons import Lesson
from mmhoi.structures.names import join_names
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

FORMAT = 2

GraphName = Literal["detector", "ranker", "encoder", "pooler", "backbone", "scorer"]
Count = Annotated[int, Meta(ge=0)]
Float16 = Annotated[float, Meta(ge=-65504, le=65504)]


class DetectorSettings(Struct, forbid_unknown_fields=True):
    """What the detector finds, and how an image is resized for it.

    Attributes:
        scale: With ``keep_ratio`` the long and the short side to fit; else width and height.
        original_detr: Its images are read and resized as `OriginalDETR`'s are.
    """

    name: str
    classes: tuple[str, ...]
    scale: tuple[Side, Side]
    keep_ratio: bool
    original_detr: bool = False


class CropSettings(Struct, forbid_unknown_fields=True):
    """Those of a `CropEncoder`, and the side of its square input."""

    side: Side
    channels: Side
    max_crops: Count | None
    min_priority: Threshold = field(name="min_worth")


class Manifest(Struct, kw_only=True, forbid_unknown_fields=True):
    """An exported model.

    Attributes:
        graphs: The size in bytes of each ``NAME.onnx``, which gives away a copy that was cut off.
        checksums: The CRC-32 of each, which gives away one that is damaged. Format 1 has none.
        phrases: Those that it answers. Without any, it finds all of its combinations.
        actions: Those whose captions are among its scorer's weights, each with its column.
        lessons: What the model was taught. ``actions`` has their starts.
        crops: Set if the encoder reads crops; if not, it reads the detector's maps.
        image_steps: The configs of the `IMAGE_STEPS` that come before the scorer.
        pairs_at_once: Set if no pair's score depends on another pair, and each takes much memory.
        allowed_verbs: For each object class, then any other class, then no object.
        text_vectors: The embedded caption of each combination, which a scorer of format 1
            takes as an input.
    """

    mmhoi_export: int = FORMAT
    precision: Literal["float32", "int8"] = "float32"
    graphs: dict[GraphName, int]
    checksums: dict[GraphName, int] = {}
    phrases: list[str]
    actions: list[tuple[Action, Count]] = []
    lessons: tuple[Lesson, ...] = ()
    vocabulary: Vocabulary
    detector: DetectorSettings
    selection: InstanceSelection
    crops: CropSettings | None
    image_steps: list[dict[str, object]] = field(name="picture_steps")
    pairs_at_once: Side | None
    allowed_verbs: list[list[Count]]
    text_vectors: list[list[Float16]] = []


class _Header(Struct):
    mmhoi_export: int


def graph_path(folder: Path, name: str) -> Path:
    """Return the file of a graph."""
    return folder / f"{name}.onnx"


def checksum(path: Path) -> int:
    """Return the CRC-32 of a file."""
    with path.open("rb") as file:
        return reduce(lambda crc, part: crc32(part, crc), iter(lambda: file.read(2**22), b""), 0)


def write_manifest(manifest: Manifest, folder: Path) -> None:
    """Write it with one line for each field, and the sizes and sums that the graphs have now."""
    manifest.graphs = {name: graph_path(folder, name).stat().st_size for name in manifest.graphs}
    manifest.checksums = {name: checksum(graph_path(folder, name)) for name in manifest.graphs}
    fields = msgspec.to_builtins(manifest).items()
    lines = [b'"%s": %s' % (key.encode(), msgspec.json.encode(value)) for key, value in fields]
    (folder / MANIFEST).write_bytes(b"{" + b",\n".join(lines) + b"}\n")


def read_manifest(folder: Path) -> Manifest:
    """Return the manifest of a folder that holds a whole export."""
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder}: has no {MANIFEST}. Name a checkpoint, or an exported folder")
    try:
        text = path.read_text(encoding="utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Header).mmhoi_export) not in (1, FORMAT):
            raise InputError(f"{path}: has format {version}, not {FORMAT}; export the model again")
        manifest = msgspec.json.decode(text, type=Manifest)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path}: not as mmhoi export writes it: {error}") from None
    if not _fits_together(manifest):
        raise InputError(f"{path}: its classes, tables and graphs do not fit together")
    for name, size in manifest.graphs.items():
        graph = graph_path(folder, name)
        if not graph.is_file() or graph.stat().st_size != size:
            raise InputError(f"{graph}: is missing, cut off, or from another export")
    if version == 1 and manifest.crops and manifest.phrases:
        manifest.actions = _actions_of_format_1(manifest)
    return manifest


def _actions_of_format_1(manifest: Manifest) -> list[tuple[Action, int]]:
    """Its scorer has a column for each verb, and its combinations follow the order of its phrases.

    It knew no negation and no choice, so a phrase that has one gets no action.
    """
    from mmhoi.structures.phrases import parse_phrase  # Its dictionary is slow to load.

    vocabulary = manifest.vocabulary
    combinations = vocabulary.combinations
    actions = {}
    for place, text in enumerate(manifest.phrases):
        with suppress(InputError):
            phrase = parse_phrase(text, vocabulary.objects)
            action = phrase.actions[0]
            (verb,) = join_names([action.verb], vocabulary.verbs).tolist()
            if len(combinations) == len(manifest.phrases):
                verb = combinations[place][0]
            if phrase.is_plain and "|" not in text and (verb, action.label) in combinations:
                actions[action] = verb
    return list(actions.items())


def _fits_together(manifest: Manifest) -> bool:
    vocabulary = manifest.vocabulary
    crops = manifest.crops
    starts = [start for lesson in manifest.lessons for start in lesson.starts]
    verbs = range(len(vocabulary.verbs))
    objects = range(len(vocabulary.objects))
    return (
        {"detector", "scorer", *["encoder"] * bool(crops)} <= set(manifest.graphs)
        and vocabulary.problem() is None
        and all(one.label in objects or one.label == NO_OBJECT for one, _ in manifest.actions)
        and all(crops and (one.label in objects or one.label == NO_OBJECT) for one in starts)
        and len(manifest.allowed_verbs) == len(objects) + 2
        and all(verb in verbs for row in manifest.allowed_verbs for verb in row)
        and len(manifest.text_vectors) in (0, len(vocabulary.combinations))
        and all(crops and len(row) == crops.channels for row in manifest.text_vectors)
    )

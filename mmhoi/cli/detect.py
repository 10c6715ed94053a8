"""`mmhoi detect`."""

import argparse
import math
import sys
from contextlib import closing, suppress
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from mmhoi.cli.inference import Failures, add_model_arguments, load_inferencer
from mmhoi.compat.memory import reuse_large_blocks
from mmhoi.errors import InputError
from mmhoi.io.address import is_url
from mmhoi.notices import printable
from mmhoi.ranks import Ranks, launched_ranks
from mmhoi.structures.predictions import DEFAULT_THRESHOLD
from mmhoi.structures.zones import Zones, parse_zones
from mmhoi.video.settings import VideoSettings

if TYPE_CHECKING:
    from mmhoi.apis import Episode, HOIResult
    from mmhoi.sinks.tables import ZoneSummary

SHOWN = 3  # Interactions printed for each image; the file has them all.
VIDEO_FLAGS = {
    "smoothing": "over how long scores are averaged",
    "max_gap": "the longest absence that a track and an episode outlast",
    "min_duration": "the shortest episode",
    "refresh": "how long results are reused where nothing has changed; 0 skips nothing",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="pictures, videos or folders; a camera's number; a stream's URL",
    )
    add_model_arguments(parser)
    parser.add_argument("--model", metavar="M", help="default, layout, a checkpoint or an export")
    parser.add_argument(
        "--find",
        nargs="+",
        action="extend",
        metavar="PHRASE",
        help='report only these, such as "ride bicycle", "not wearing a helmet" or "sit | stand"',
    )
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="T",
        help=f"the least score to keep (default: {DEFAULT_THRESHOLD}; for a negation 0.5; "
        "of choices the best)",
    )
    parser.add_argument(
        "--thresholds",
        metavar="FILE",
        help='others for some verbs: {"hold": 0.2}, or the output of evaluate --per-verb --json',
    )
    parser.add_argument(
        "--zone",
        action="append",
        default=[],
        metavar="NAME=X,Y,X,Y,X,Y...",
        help="a polygon in pixels: the tables say which zone each subject is in. May be repeated",
    )
    parser.add_argument("--csv", action="store_true", help="also write interactions.csv")
    parser.add_argument("--no-pictures", action="store_true", help="write no drawings")
    parser.add_argument("--batch-size", type=int, default=1, metavar="N")
    video = parser.add_argument_group("videos", "S is in seconds.")
    video.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth frame")
    defaults = asdict(VideoSettings())
    for name, meaning in VIDEO_FLAGS.items():
        flag = f"--{name.replace('_', '-')}"
        video.add_argument(flag, type=float, metavar="S", help=f"{meaning} ({defaults[name]})")
    video.add_argument(
        "--reconnect",
        type=float,
        metavar="S",
        help="give up once all cameras have been broken off for so long (never)",
    )


def run(args: argparse.Namespace) -> int:
    with launched_ranks(args.out) as ranks:
        if ranks:
            args.device = ranks.device(args.device)
        return _detect(args, ranks)


def _detect(args: argparse.Namespace, ranks: Ranks | None) -> int:
    from mmhoi.apis import Episode
    from mmhoi.sinks.tables import ZoneSummary

    failures = Failures("detect")
    seconds = {name: value for name in VIDEO_FLAGS if (value := getattr(args, name)) is not None}
    video = VideoSettings(**seconds) if seconds else None
    zones = Zones(parse_zones(args.zone))
    inputs = [_input(text) for text in args.inputs]
    if args.reconnect is not None and not any(isinstance(x, int) or is_url(x) for x in inputs):
        raise InputError(
            "--reconnect is for cameras and streams, and there is none among the inputs"
        )
    is_first = not (ranks and ranks.rank)
    if args.model == "layout" and is_first:
        print("This model judges from boxes and classes alone, not from pixels.")
    reuse_large_blocks()
    inferencer = load_inferencer(args)
    inferencer.keeps_text_tower = False
    events = inferencer.events(
        inputs,
        find=args.find,
        threshold=args.threshold,
        thresholds=args.thresholds,
        boxes=args.boxes,
        zones=zones.polygons,
        reconnect=math.inf if args.reconnect is None else args.reconnect,
        batch_size=args.batch_size,
        every=args.every,
        video=video,
        out_dir=args.out,
        pictures=not args.no_pictures,
        csv=args.csv,
        progress=is_first,
        on_error=failures,
        ranks=ranks,
    )
    pictures = frames = episodes = 0
    summary = ZoneSummary()
    try:
        with closing(events):
            for event in events:
                if isinstance(event, Episode):
                    episodes += 1
                    summary.add_episode(event)
                    _print(f"{event.file_name}: {_episode_summary(event)}")
                elif event.frame is None:
                    pictures += 1
                    summary.add_image(event)
                    _print(f"{event.prediction.file_name}: {_summary(event, args)}")
                else:
                    frames += 1
    except KeyboardInterrupt:  # That is how a camera's run ends.
        if frames and not ranks:
            with suppress(OSError):
                _print_zones(zones, summary)
        raise
    # This also keeps a rank with a failure from ending the job before the files are whole.
    if ranks:
        *counts, rows = zip(
            *ranks.gather((pictures, frames, episodes, summary.rows())), strict=True
        )
        pictures, frames, episodes = map(sum, counts)
        summary = ZoneSummary()
        for row in chain.from_iterable(rows):
            summary.add(*row)
    if (pictures or frames) and is_first:
        _print_zones(zones, summary)
    if frames and is_first:
        _print(f"Episodes in {frames:,} frames: {episodes:,}. Wrote {args.out / 'episodes.csv'}")
    if (pictures or frames) and is_first:
        _print(f"Wrote {args.out / 'predictions.jsonl'}")
    return failures.exit_status


def _input(text: str) -> str | int:
    """A number is a camera, unless a file or a folder has that name."""
    return int(text) if text.isdecimal() and not Path(text).exists() else text


def _print(text: str) -> None:
    tqdm.write(printable(text))
    sys.stdout.flush()  # A pipe gets a camera's episodes as they end.


def _episode_summary(episode: "Episode") -> str:
    obj = "" if episode.object is None else f" {episode.object} {episode.object_track}"
    words = f"{episode.subject} {episode.subject_track} {episode.verb}{obj}"
    where = f", in {episode.zone}" if episode.zone else ""
    return f"{episode.start:.1f}-{episode.end:.1f} s: {words}, {episode.score:.2f}{where}"


def _print_zones(zones: Zones, summary: "ZoneSummary") -> None:
    rows = summary.rows()
    for name in zones.names:
        verbs = [
            f"{verb} {count:,}" + f" ({seconds:,.1f} s)" * bool(seconds)
            for zone, verb, count, seconds in rows
            if zone == name
        ]
        _print(f"Zone {name}: {', '.join(verbs) or 'nothing'}")


def _summary(result: "HOIResult", args: argparse.Namespace) -> str:
    if triplets := result.triplets():
        phrases = result.prediction.phrases
        best = [
            f"{' '.join(filter(None, names)) if phrases is None else phrases[row]} {score:.2f}"
            for row, (*names, score) in enumerate(triplets[:SHOWN])
        ]
        more = [f"and {len(triplets) - SHOWN} more"] if len(triplets) > SHOWN else []
        return ", ".join(best + more)
    labels, vocabulary = result.prediction.labels.tolist(), result.vocabulary
    if not set(labels) & set(vocabulary.subjects):
        wanted = " or ".join(vocabulary.objects[subject] for subject in vocabulary.subjects)
        return f"no interactions: found no {wanted}"
    if len(labels) == 1 and not args.find:
        return f"no interactions: found one {vocabulary.objects[labels[0]]}, and nothing else"
    if args.thresholds or (args.find and args.threshold is None):
        return "no interactions that reach their thresholds"
    threshold = DEFAULT_THRESHOLD if args.threshold is None else args.threshold
    return f"no interactions with a score of {threshold} or more"

"""`mmhoi detect`."""

import argparse
import sys
from typing import TYPE_CHECKING

from tqdm import tqdm

from mmhoi.cli.inference import add_model_arguments, load_inferencer
from mmhoi.cli.tables import printable
from mmhoi.errors import InputError
from mmhoi.visualization.filtering import DEFAULT_THRESHOLD

if TYPE_CHECKING:
    from mmhoi.apis import HOIResult

SHOWN = 3  # Interactions printed for each picture; the file has them all.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="pictures, videos or folders")
    add_model_arguments(parser)
    parser.add_argument("--model", metavar="CKPT", help="default: DETR and the layout model")
    parser.add_argument(
        "--threshold",
        type=float,
        default=DEFAULT_THRESHOLD,
        metavar="T",
        help="the least score to keep (default: %(default)s)",
    )
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth frame")
    parser.add_argument("--batch-size", type=int, default=1, metavar="N")
    parser.add_argument("--no-pictures", action="store_true", help="write only the predictions")


def run(args: argparse.Namespace) -> int:
    failures: list[InputError] = []

    def report(error: InputError) -> None:
        failures.append(error)
        tqdm.write(f"mmhoi detect: error: {error}", sys.stderr)

    if args.model is None:
        print("The default model judges from boxes and classes alone, not from pixels.")
    results = load_inferencer(args).stream(
        args.inputs,
        threshold=args.threshold,
        boxes=args.boxes,
        batch_size=args.batch_size,
        every=args.every,
        out_dir=args.out,
        pictures=not args.no_pictures,
        progress=True,
        on_error=report,
    )
    for result in results:
        if result.frame is None:
            tqdm.write(
                printable(f"{result.prediction.file_name}: {_summary(result, args.threshold)}")
            )
    print(f"Wrote {args.out / 'predictions.jsonl'}")
    return 1 if failures else 0


def _summary(result: "HOIResult", threshold: float) -> str:
    if triplets := result.triplets():
        best = [
            f"{' '.join(filter(None, names))} {score:.2f}" for *names, score in triplets[:SHOWN]
        ]
        more = [f"and {len(triplets) - SHOWN} more"] if len(triplets) > SHOWN else []
        return ", ".join(best + more)
    labels, vocabulary = result.prediction.labels.tolist(), result.vocabulary
    if not set(labels) & set(vocabulary.subjects):
        wanted = " or ".join(vocabulary.objects[subject] for subject in vocabulary.subjects)
        return f"no interactions: found no {wanted}"
    if len(labels) == 1:
        return f"no interactions: found one {vocabulary.objects[labels[0]]}, and nothing else"
    return f"no interactions with a score of {threshold} or more"

"""`mmhoi search`: ask an index for phrases, or for the like of an image."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from mmhoi.cli.inference import add_runtime_arguments, import_runtime
from mmhoi.compat.imports import collector_paused
from mmhoi.io.outputs import check_outputs, holding, output_path
from mmhoi.notices import printable
from mmhoi.structures.predictions import DEFAULT_THRESHOLD

if TYPE_CHECKING:
    from mmhoi.index.hits import Hit

SHOWN = 10  # Hits that are printed; the files have them all.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("index", type=Path, metavar="INDEX", help="a folder of `mmhoi index`")
    phrases = parser.add_argument(
        "phrases", nargs="+", default=[], metavar="PHRASE", help="as for --find, or a taught name"
    )
    phrases.required = False  # With nargs="*", none could follow a flag.
    parser.add_argument("--like", metavar="IMAGE", help="find people like its main person")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--top", type=int, default=100, metavar="N", help="the most hits (100)")
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="T",
        help=f"the least score to keep (default: as for detect, mostly {DEFAULT_THRESHOLD})",
    )
    parser.add_argument("--exact", action="store_true", help="score all of a large index")
    parser.add_argument("--model", metavar="CKPT", help="such as one that `mmhoi teach` wrote")
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> None:
    import_runtime(args)
    with collector_paused():
        from mmhoi.index.archive import Archive
        from mmhoi.index.page import write_hits_page

    predictions = args.out / "predictions.jsonl"
    page = args.out / "index.html"
    check_outputs([predictions], "hits")
    check_outputs([page], "page")
    archive = Archive(args.index, args.model, args.device, args.precision)
    hits = archive.search(
        args.phrases,
        like=args.like,
        top=args.top,
        threshold=args.threshold,
        exact=args.exact,
        progress=True,
    )
    about = f"{len(hits):,} hits among {len(archive):,} files"
    with holding(args.out):
        with output_path(predictions, "hits") as temporary:
            temporary.write_text("".join(hit.line() for hit in hits), encoding="utf-8")
        like = [f"like {Path(args.like).name}"] if args.like else []
        write_hits_page(page, ", ".join([*args.phrases, *like]), f"{about}.", hits)
    for hit in hits[:SHOWN]:
        print(printable(_summary(hit)))
    hints = {0: "; a lower --threshold shows the nearest misses", args.top: "; --top shows more"}
    hint = hints.get(len(hits), "")
    print(printable(f"{about}{hint}. Wrote {predictions} and {page}"))


def _summary(hit: "Hit") -> str:
    moment = "" if hit.time is None else f" at {hit.time:.1f} s"
    return f"{hit.prediction.file_name}{moment}: {hit.interactions[0].phrase} {hit.score:.2f}"

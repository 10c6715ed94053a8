"""`mmhoi serve`: answer HTTP requests, and show a page to try the model on."""

import argparse
import os
from dataclasses import fields
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import TYPE_CHECKING

from mmhoi.checkpoint.paths import exported_folder
from mmhoi.cli.inference import add_runtime_arguments, import_runtime
from mmhoi.errors import InputError
from mmhoi.serve.settings import LIMIT_MEANINGS, TOKEN_VARIABLE, Access, Limits

if TYPE_CHECKING:
    from fastapi import FastAPI

    from mmhoi.serve.teaching import Teaching


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="M", help="default, layout, a checkpoint or an export")
    parser.add_argument(
        "--index", type=Path, help="a folder of `mmhoi index`, to search and to teach from"
    )
    parser.add_argument(
        "--host",
        default=Access.host,
        metavar="H",
        help=f"default: %(default)s; any but loopback needs a token in {TOKEN_VARIABLE}",
    )
    parser.add_argument("--port", type=int, default=8000, metavar="P", help="default: %(default)s")
    parser.add_argument(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="a further name by which clients reach the service, such as a proxy's",
    )
    add_runtime_arguments(parser)
    limits = parser.add_argument_group("limits")
    for limit in fields(Limits):
        limits.add_argument(
            f"--max-{limit.name.replace('_', '-')}",
            dest=limit.name,
            type=int if limit.type is int else float,
            default=limit.default,
            metavar="N",
            help=f"{LIMIT_MEANINGS[limit.name]} (%(default)s)",
        )


def run(args: argparse.Namespace) -> None:
    access = Access(args.host.strip("[]"), os.environ.get(TOKEN_VARIABLE), args.allow_host)
    limits = Limits(**{limit.name: getattr(args, limit.name) for limit in fields(Limits)})

    from mmhoi.serve.server import listen, serve, url_of

    with listen(access.host, args.port) as listener:
        import_runtime(args)
        # A thread that has computed keeps OpenMP threads of its own until it ends. With more of
        # those than cores, OpenMP sleeps between operations, which slows every request.
        with ThreadPool(1) as passing_thread:
            app = passing_thread.apply(_load, (args, access, limits))
        print(f"Serving on {url_of(listener)}. Ctrl-C stops it.", flush=True)
        serve(app, listener)


def _load(args: argparse.Namespace, access: Access, limits: Limits) -> "FastAPI":
    from mmhoi.inference.loading import load_predictor
    from mmhoi.serve.app import make_app
    from mmhoi.serve.detection import warm_up

    teaching = _open_index(args) if args.index else None
    if teaching:
        predictor = teaching.untaught.predictor
    else:
        predictor = load_predictor(args.model, args.device, args.precision)
    warm_up(predictor)
    return make_app(predictor, _name_of(args.model), access, limits, teaching)


def _open_index(args: argparse.Namespace) -> "Teaching":
    if exported_folder(args.model):
        raise InputError("--index needs default or a checkpoint as the --model, and not an export")
    from mmhoi.index.archive import Archive
    from mmhoi.serve.teaching import Teaching

    return Teaching(Archive(args.index, args.model, args.device, args.precision))


def _name_of(model: str | None) -> str:
    """Clients see it, so it has no folders, and not the query of a URL."""
    return Path((model or "default").partition("?")[0]).name

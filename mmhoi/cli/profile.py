"""`mmhoi profile`: what each part of a model costs at inference."""

import argparse
import json
from pathlib import Path

from mmhoi.cli.inference import add_imports_argument, import_modules
from mmhoi.cli.running import add_overrides_argument, merged_config
from mmhoi.cli.tables import print_table
from mmhoi.errors import InputError
from mmhoi.hardware import PRECISIONS
from mmhoi.limits import MAX_INSTANCES

CONFIG_SUFFIXES = (".py", ".json", ".yaml", ".yml")
MAX_SIDE = 8192
HEADERS = ("Part", "Parameters", "Trainable", "GFLOPs", "ms", "Images/s", "Weights MB", "Peak MB")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="CONFIG|CKPT", help="also default or layout")
    parser.add_argument(
        "--size", type=int, nargs=2, default=(640, 480), metavar=("W", "H"), help="default: 640 480"
    )
    parser.add_argument("--boxes", type=int, default=10, metavar="N", help="default: 10 an image")
    parser.add_argument("--batch-size", type=int, default=1, metavar="N")
    parser.add_argument("--repeats", type=int, default=5, metavar="N", help="timed passes")
    parser.add_argument("--json", action="store_true", help="print each part's costs for a batch")
    parser.add_argument(
        "--precision", choices=PRECISIONS, default="auto", help="for a checkpoint, as in detect"
    )
    add_overrides_argument(parser, "override a config's settings")
    add_imports_argument(parser)


def run(args: argparse.Namespace) -> None:
    if min(*args.size, args.boxes, args.batch_size, args.repeats) < 1:
        raise InputError("--size, --boxes, --batch-size and --repeats are counts from 1 up")
    if max(args.size) > MAX_SIDE or args.boxes > MAX_INSTANCES:
        raise InputError(f"the limits are {MAX_SIDE} for --size, and {MAX_INSTANCES} for --boxes")
    is_config = Path(args.model).suffix in CONFIG_SUFFIXES
    if args.cfg_options and not is_config:
        raise InputError("--cfg-options is for a config, and this is a checkpoint")
    if is_config and args.precision not in ("auto", "float32"):
        raise InputError("--precision is for a checkpoint, and this is a config")
    import torch

    from mmhoi.apis.building import init_model
    from mmhoi.apis.profiling import profile_model
    from mmhoi.export.check import example_image
    from mmhoi.inference.loading import load_checkpoint

    import_modules(args.imports)
    if is_config:
        model = init_model(merged_config(args.model, args.cfg_options), device=args.device)
    else:
        model = load_checkpoint(args.model, args.device, args.precision)
    images = [example_image(*args.size)] * args.batch_size
    costs = profile_model(model, images, args.boxes, args.repeats)
    if args.json:
        print(json.dumps({name: cost._asdict() for name, cost in costs.items()}))
        return

    rows = []
    for name, cost in costs.items():
        seconds = cost.seconds / len(images)
        compute = cost.flops / len(images) / 1e9, 1000 * seconds, 1 / seconds
        memory = cost.weight_bytes / 1e6, cost.peak_bytes / 1e6
        rows.append((name, cost.parameters, cost.trainable, *compute, *memory))
    device = torch.device(model.data_preprocessor.device)
    hardware = f"{device}, {torch.get_num_threads()} thread(s)"
    if device.type == "cuda":
        hardware = torch.cuda.get_device_name(device)
    width, height = args.size
    precision = getattr(model, "precision", "float32")
    print(f"{width}x{height} pixels, {args.boxes} boxes, batch of {len(images)}")
    print(f"{precision} on {hardware}")
    print_table(HEADERS, rows)
    print("\nFLOPs and times are for one image; a multiply-add is 2 FLOPs.")
    print("The peak is that of the batch's tensors, beyond the weights.")

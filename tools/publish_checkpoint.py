#!/usr/bin/env python
"""Copy a checkpoint without its training state, its adversaries and its local paths."""

import argparse

from mmhoi.checkpoint.files import read_checkpoint, write_checkpoint
from mmhoi.models.checkpoint import without

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", metavar="CKPT")
    parser.add_argument("target", metavar="OUT")
    args = parser.parse_args()
    checkpoint = read_checkpoint(args.source)
    meta = {key: value for key, value in checkpoint["meta"].items() if key not in ("cfg", "time")}
    kept = without(checkpoint["state_dict"], "adversaries.")
    write_checkpoint({"meta": meta, "state_dict": kept}, args.target)

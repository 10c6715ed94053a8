"""One ONNX graph, as a function of named arrays."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import numpy as np
import onnxruntime

from mmhoi.errors import InputError
from mmhoi.files import file_stamp

Provider = tuple[str, dict[str, str]]
CPU: Provider = ("CPUExecutionProvider", {})
CUDA = "CUDAExecutionProvider"
FATAL_ONLY = 4  # Errors are raised, so they need not be logged as well.


class Graph:
    """It is loaded when it first runs, so given boxes never wait for the detector."""

    def __init__(self, path: Path, provider: Provider = CPU) -> None:
        self.path = path
        self.provider = provider

    def fingerprint(self) -> str:
        """Return text that changes whenever the file does."""
        return file_stamp(self.path)

    @cached_property
    def session(self) -> onnxruntime.InferenceSession:
        """The loaded graph."""
        options = onnxruntime.SessionOptions()
        options.log_severity_level = FATAL_ONLY
        options.intra_op_num_threads = _thread_count()
        # The graphs take turns, so the threads of one must not spin while another runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            return onnxruntime.InferenceSession(self.path, options, [self.provider])
        except Exception as error:  # ONNX Runtime's errors share no other base.
            raise InputError(f"{self.path}: ONNX Runtime cannot load it: {error}") from None

    def __call__(self, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Run it on those of the arrays that it names."""
        session = self.session
        names = [one.name for one in session.get_outputs()]
        try:
            outputs = session.run(names, {i.name: arrays[i.name] for i in session.get_inputs()})
        except Exception as error:
            raise InputError(f"{self.path}: ONNX Runtime cannot run it: {error!r}") from None
        return dict(zip(names, outputs, strict=True))


def provider_of(device: str | None) -> Provider:
    """Return what runs on ``cpu``, ``cuda`` or ``cuda:1``; by default a GPU if there is one."""
    has_cuda = CUDA in onnxruntime.get_available_providers()
    kind, _, index = str(device or ("cuda" if has_cuda else "cpu")).partition(":")
    if kind == "cpu":
        return CPU
    if kind == "cuda" and has_cuda and (index or "0").isdecimal():
        return CUDA, {"device_id": index or "0"}
    raise InputError(
        f"cannot use the device {device!r}: an exported model runs on cpu, or with the package "
        "onnxruntime-gpu on cuda"
    )


def _thread_count() -> int:
    """Heed what PyTorch heeds: ``OMP_NUM_THREADS``, or the cores that this process may use."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal():
        return int(asked)
    mine = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return 0 if mine == os.cpu_count() else mine or 0  # 0: one for each physical core.

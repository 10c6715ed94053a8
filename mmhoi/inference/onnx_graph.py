"""One ONNX graph, as a function of named arrays."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from threading import Lock

import numpy as np
import onnxruntime
from onnxruntime.datasets import get_example

from mmhoi.errors import InputError
from mmhoi.files import file_stamp
from mmhoi.hardware import asked_threads, choose_device, usable_threads
from mmhoi.inference.manifest import checksum

Provider = tuple[str, dict[str, str]]
CPU: Provider = ("CPUExecutionProvider", {})
CUDA = "CUDAExecutionProvider"
FATAL_ONLY = 4  # Errors are raised, so they need not be logged as well.


class Graph:
    """It is loaded when it first runs, so given boxes never wait for the detector."""

    def __init__(self, path: Path, provider: Provider = CPU, crc: int | None = None) -> None:
        self.path = path
        self.crc = crc
        self.provider = provider
        self._session: onnxruntime.InferenceSession | None = None
        self._loading = Lock()

    def fingerprint(self) -> str:
        """Return text that changes whenever the file does."""
        return file_stamp(self.path)

    def load(self) -> onnxruntime.InferenceSession:
        """Return the loaded graph. One thread loads it, while others may load other graphs."""
        with self._loading:
            self._session = self._session or self._new_session()
            return self._session

    def _new_session(self) -> onnxruntime.InferenceSession:
        if self.crc is not None and checksum(self.path) != self.crc:
            raise InputError(f"{self.path}: is damaged, or from another export")
        try:
            return _load(self.path, self.provider)
        except Exception as error:  # ONNX Runtime's errors share no other base.
            raise InputError(f"{self.path}: ONNX Runtime cannot load it: {error}") from None

    def __call__(self, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Run it on those of the arrays that it names."""
        session = self.load()
        names = [one.name for one in session.get_outputs()]
        try:
            outputs = session.run(names, {i.name: arrays[i.name] for i in session.get_inputs()})
        except Exception as error:
            raise InputError(f"{self.path}: ONNX Runtime cannot run it: {error!r}") from None
        return dict(zip(names, outputs, strict=True))


def provider_of(device: str | None) -> Provider:
    """Return what runs on ``cpu``, ``cuda`` or ``cuda:1``; by default a GPU if there is one."""
    default = "cuda" if CUDA in onnxruntime.get_available_providers() else "cpu"
    return _provider(choose_device(device, default, _problem_with))


def _provider(device: str) -> Provider:
    return CPU if device == "cpu" else (CUDA, {"device_id": device.partition(":")[2] or "0"})


def _problem_with(device: str) -> str | None:
    if (
        not re.fullmatch(r"cuda(:\d+)?", device)
        or CUDA not in onnxruntime.get_available_providers()
    ):
        return "an exported model runs on cpu, or with the package onnxruntime-gpu on cuda"
    try:
        _load(Path(get_example("sigmoid.onnx")), _provider(device))
    except Exception as error:
        return str(error).strip()
    return None


def _load(path: Path, provider: Provider) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = FATAL_ONLY
    threads = usable_threads()
    # With the whole machine to itself, ONNX Runtime's 0 is better: one for each physical core.
    has_whole_machine = threads == os.cpu_count() and not asked_threads()
    options.intra_op_num_threads = 0 if has_whole_machine else threads
    # The graphs take turns, so the threads of one must not spin while another runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options, [provider])
    # Where CUDA fails, ONNX Runtime goes on with the CPU, both in loading and in running.
    if provider[0] not in session.get_providers():
        raise RuntimeError(
            "CUDA did not start. Do the driver, CUDA and cuDNN fit this onnxruntime-gpu?"
        )
    session.disable_fallback()
    return session

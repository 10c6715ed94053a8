"""Threads and devices, on machines that the tests only pretend to be."""

import os
from pathlib import Path
from unittest.mock import Mock, patch

import onnxruntime
import pytest
import torch
from onnxruntime.datasets import get_example

from mmhoi import hardware
from mmhoi.apis import HOIInferencer
from mmhoi.errors import InputError
from mmhoi.inference.onnx_graph import CPU, CUDA, Graph, provider_of
from mmhoi.structures.batch import HOIBatch
from tests.model_makers import small_run

SMALL_GRAPH = Path(get_example("sigmoid.onnx"))
HAS_GPU = torch.cuda.is_available()
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 11040)"


@pytest.fixture
def container(tmp_path, monkeypatch):
    """A host of 64 CPUs. Takes this process's control groups, and the files below their root."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(hardware, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(hardware, "CGROUP_ROOT", tmp_path / "root")

    def write(groups, files):
        (tmp_path / "own").write_text(groups)
        for name, text in files.items():
            (tmp_path / "root" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "root" / name).write_text(text)

    return write


def version_1(quota):
    return {"cpu/cpu.cfs_quota_us": f"{quota}\n", "cpu/cpu.cfs_period_us": "100000\n"}


QUOTAS = {
    "none": ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
    "docker --cpus 4": ("0::/\n", {"cpu.max": "400000 100000\n"}, 4),
    "a part of a CPU": ("0::/\n", {"cpu.max": "25000 100000\n"}, 1),
    "more than the host has": ("0::/\n", {"cpu.max": "9900000 100000\n"}, 64),
    "a pod's, around its container's": (
        "0::/pod/app\n",
        {"pod/cpu.max": "250000 100000\n", "pod/app/cpu.max": "800000 100000\n"},
        3,
    ),
    "version 1": ("5:memory:/docker/a\n4:cpu,cpuacct:/docker/a\n", version_1(200000), 2),
    "version 1, none": ("1:cpu:/\n0::/\n", version_1(-1), 64),
}


@pytest.mark.parametrize("name", QUOTAS)
def test_threads_follow_the_quota(container, name):
    groups, files, expected = QUOTAS[name]
    container(groups, files)
    assert hardware.usable_threads() == expected


def test_threads_follow_the_affinity_unless_the_user_sets_them(container, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3, 4, 5})
    assert hardware.usable_threads() == 3
    for setting, expected in {"6": 6, "4,2": 4, "0": 3, "": 3, "many": 3}.items():
        monkeypatch.setenv("OMP_NUM_THREADS", setting)
        assert hardware.usable_threads() == expected


def test_training_inference_and_exports_keep_to_the_quota(container, mmhoi, tmp_path):
    container(*QUOTAS["docker --cpus 4"][:2])
    assert Graph(SMALL_GRAPH).load().get_session_options().intra_op_num_threads == 4
    with patch("torch.get_num_threads", lambda: 32), patch("torch.set_num_threads") as set_threads:
        HOIInferencer("layout")
        set_threads.assert_called_once_with(4)
        train(mmhoi, tmp_path)
        assert [call.args for call in set_threads.call_args_list] == [(4,), (4,)]


def train(mmhoi, folder, *options, status=0):
    model = dict(_delete_=True, _scope_="mmhoi", type="HOIDetector", head=dict(type="GeometryHead"))
    config = small_run(folder, 6, model=model, **{"train_cfg.max_iters": 1})
    return mmhoi("train", config, "--work-dir", "w", *options, status=status)


@pytest.fixture
def old_driver(on_cpu, monkeypatch):
    """As PyTorch then behaves: it counts the GPUs, but cannot start them."""
    if HAS_GPU:
        pytest.skip("a GPU that works cannot be made to fail")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 4)
    monkeypatch.setattr("torch.cuda._lazy_init", Mock(side_effect=RuntimeError(OLD_DRIVER)))


def device_of(inferencer):
    return next(inferencer.model.parameters()).device.type


def test_a_mac_uses_the_cpu_by_default(on_cpu, monkeypatch, mmhoi, tmp_path):
    monkeypatch.setattr("mmengine.device.utils.DEVICE", "mps")
    assert device_of(HOIInferencer("layout")) == "cpu"
    assert "on 1 x cpu" in train(mmhoi, tmp_path)


def test_a_batch_is_on_an_apple_gpu_before_its_tensors_can_be_freed(monkeypatch):
    tensor = Mock()
    monkeypatch.setattr(HOIBatch, "_with_tensors", lambda _, change: change(tensor))
    for device, non_blocking in (("mps", False), ("cuda:1", True)):
        object.__new__(HOIBatch).to(device)
        tensor.to.assert_called_with(device, non_blocking=non_blocking)


@pytest.mark.parametrize("launcher", ["none", "pytorch"])
def test_training_stops_at_a_driver_that_is_too_old(old_driver, mmhoi, tmp_path, launcher):
    error = train(mmhoi, tmp_path, "--launcher", launcher, status=1)
    assert "this machine's GPU cannot be used" in error and "--device cpu" in error
    assert OLD_DRIVER in error or not torch.backends.cuda.is_built()


def test_the_cpu_trains_on_request(old_driver, mmhoi, tmp_path):
    assert "on 1 x cpu" in train(mmhoi, tmp_path, "--device", "cpu")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--device", "cuda"), "cannot use the device 'cuda'"),
        (("--device", "gpu"), "cannot use the device 'gpu'"),
        (("--device", "cuda:1"), "CUDA_VISIBLE_DEVICES"),
        (("--device", "mps", "--launcher", "pytorch"), "only one process"),
    ],
)
def test_training_refuses_a_device_that_it_cannot_use(old_driver, mmhoi, tmp_path, options, cause):
    assert cause in train(mmhoi, tmp_path, *options, status=1)


def test_inference_says_that_a_driver_is_too_old(old_driver, capsys):
    with pytest.raises(InputError, match="cannot use the device 'cuda'"):
        HOIInferencer("layout", "cuda")
    assert device_of(HOIInferencer("layout")) == "cpu"
    assert "Running on the CPU, as the GPU cannot be used" in capsys.readouterr().err


def test_an_export_does_not_take_the_cpu_for_a_gpu_in_silence(monkeypatch, capsys):
    """`onnxruntime-gpu` offers CUDA on any machine, and where that does not start uses the CPU."""
    on_cpu = onnxruntime.InferenceSession(SMALL_GRAPH, providers=[CPU])
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU[0]])
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *_: on_cpu)
    with pytest.raises(InputError, match="cannot use the device 'cuda:1': CUDA did not start"):
        provider_of("cuda:1")
    assert provider_of(None) == CPU
    assert "Running on the CPU" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"sigmoid\.onnx: .*CUDA did not start"):
        Graph(SMALL_GRAPH, (CUDA, {}))({})

import subprocess
import sys

SCRIPT = """
import sys
from mmhoi.compat.imports import DEFERRED, HIDDEN, import_for_inference
import_for_inference()
import mmhoi.inference.torch_backend
assert not {*DEFERRED, *HIDDEN} & set(sys.modules)

from mmdet.utils import mot_error_visualize
from torchvision.ops.roi_align import is_compile_supported
assert is_compile_supported("cpu") and mot_error_visualize.plt.get_fignums() == []
from mmdet.models.task_modules.assigners.hungarian_assigner import linear_sum_assignment
assert linear_sum_assignment([[2, 1], [1, 2]])[1].tolist() == [1, 0]
from mmdet.models.task_modules.tracking import kalman_filter
assert kalman_filter.scipy.linalg.det([[3]]) == 3
from transformers import DetrForObjectDetection
"""


def test_what_a_command_leaves_out_is_imported_once_it_is_needed():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)

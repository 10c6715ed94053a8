from threading import Thread

import torch

from mmhoi.perception.recording import recorded


def test_a_record_holds_its_own_threads_call():
    layer = torch.nn.Identity()
    with recorded(layer) as record:
        layer("mine")
        other = Thread(target=layer, args=("another thread's",))
        other.start()
        other.join()
    assert record.output == "mine"

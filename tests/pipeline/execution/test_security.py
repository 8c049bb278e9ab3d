import os
import ssl

import psutil
import pytest

from lstmr.pipeline.execution.cluster import local_pool


@pytest.mark.detectron2
def test_a_killed_worker_closes_no_other_connection_under_a_new_openssl():
    assert ssl.OPENSSL_VERSION_INFO >= (3, 2)
    with local_pool(1) as pool:
        for number in range(3):
            pool.size()
            assert pool.client.submit(abs, -number).result(timeout=60) == number
            (worker,) = map(psutil.Process, pool.client.run(os.getpid).values())
            worker.kill()
            psutil.wait_procs([worker], timeout=10)

"""A cluster that starts its workers only when it sees work."""

import pytest
from distributed import Client, LocalCluster
from peers import assert_same_play, run_tiny
from support import wait_until


@pytest.mark.parametrize("workers", [None, 3])
def test_an_adaptive_cluster_with_no_workers_starts_as_many_as_are_awaited(tmp_path, workers):
    places = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with (
        LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **places) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        cluster.adapt(minimum=0, maximum=3, interval="100ms", target_duration="1h")
        options = {"client": client, "workers": workers, "wait": 30, "transport": "fused"}
        results = run_tiny(tmp_path / "there", **options)
        wait_until(lambda: not cluster.scheduler.tasks and not cluster.scheduler.workers)
    assert_same_play(results, run_tiny(tmp_path / "here", transport="fused"))

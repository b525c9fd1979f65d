import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def client():
    """Two worker processes on loopback. It is not the current client."""
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client

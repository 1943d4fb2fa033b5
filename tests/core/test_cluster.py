"""A real dask cluster on loopback gives the local numbers, even where it loses a worker."""

import os
import types
from contextlib import contextmanager

import pytest
import toy
from distributed import Client, LocalCluster

import calibrate
from calibrate._core import progress
from calibrate.validation.suite import backtest


@pytest.fixture(scope="module")
def client():
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**settings) as cluster, Client(cluster, set_as_default=False) as connected:
        yield connected


def test_replicates_by_address(client, cli):
    command = "simulate", "climate", "--replicates", 2500
    assert cli(*command, "--scheduler", client.scheduler.address).out == cli(*command).out != ""


def test_refits(client):
    fit = toy.fit_of(
        toy.study(
            {"cases": [3, 1, 4, 1, 5, 2], "hours": 2e5},
            sampling={"draws": 50, "warmup": 50, "attempts": 1},
        )
    )
    with calibrate.cluster(client):
        remote = backtest(fit)
    assert remote.table.equals(backtest(fit).table)


def test_a_design_survives_a_worker_lost_midway(client, monkeypatch):
    fit = toy.fit_of(toy.study())
    local = calibrate.sobol(fit, 32768)
    processes, done = client.run(os.getpid), []

    @contextmanager
    def killing_bar(label, total):
        def advance(steps):
            done.append(steps)
            if sum(done) == 5:
                os.kill(min(processes.values()), 9)

        yield advance

    monkeypatch.setattr(progress, "bar", killing_bar)
    with calibrate.cluster(client):
        assert calibrate.sobol(fit, 32768).equals(local)
    assert sum(done) > 20
    assert min(processes.values()) not in client.run(os.getpid).values()


@pytest.mark.parametrize("version", ["0.0.1", None])
def test_a_worker_with_another_version_or_none_is_refused(client, cli, version):
    def pretend():
        from importlib import metadata

        def only_this(name):
            if version is None:
                raise metadata.PackageNotFoundError(name)
            return types.SimpleNamespace(version=version)

        metadata.real, metadata.distribution = metadata.distribution, only_this

    def restore():
        from importlib import metadata

        metadata.distribution = metadata.real

    odd = min(client.nthreads())
    client.run(pretend, workers=[odd])
    try:
        done = cli("simulate", "climate", "--scheduler", client.scheduler.address)
    finally:
        client.run(restore, workers=[odd])
    has = f"version {version}" if version else "no copy"
    assert (done.code, done.out) == (2, "")
    assert f"the worker at {odd} has {has} of safety-calibrate" in done.err

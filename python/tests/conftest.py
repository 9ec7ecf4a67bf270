"""Runs the tests on a GPU if there is one. Otherwise the CPU stands in for it, with kernels that run on the host."""

import contextlib
import os
from unittest import mock

import pytest
import torch
from helpers import HAS_GPU
from stand_in import StandIn
from tilegen import reports
from tilegen.registry import Registry


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not HAS_GPU:
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture(scope="session", autouse=True)
def stand_in(tmp_path_factory):
    """Patches the package's device and its build step."""
    folder = tmp_path_factory.mktemp("stand_in")
    with contextlib.ExitStack() as patches:
        patches.enter_context(mock.patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=str(folder / "inductor")))
        if not HAS_GPU:
            StandIn(folder).install(patches)
        yield


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()
    reports.compiled.clear()
    reports.warn_once.cache_clear()


@pytest.fixture
def launches():
    """The kernels that are launched during the test."""
    with mock.patch.object(Registry, "run", autospec=True, side_effect=Registry.run) as run:
        yield run

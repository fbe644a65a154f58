import shutil

import pytest

from vaultline.core.cache import Cache
from vaultline.guards.context import Context
from vaultline.policies import loader


@pytest.fixture(scope="session")
def contexts_by_backend(tmp_path_factory, warm_cache):
    """Tests share the contexts, since each compiles hundreds of patterns on first use."""
    contexts = {}
    for backend in ("hyperscan", "re"):
        cache = Cache(str(shutil.copytree(warm_cache, tmp_path_factory.mktemp(backend) / "cache")))
        contexts[backend] = Context(loader.load_policy(cache), cache)
    return contexts


@pytest.fixture
def context(contexts_by_backend, matcher_backend):
    """The guard context for the default policy, parametrized by matcher backend."""
    return contexts_by_backend[matcher_backend]

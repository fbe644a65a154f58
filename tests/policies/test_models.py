import typing

import pytest

from vaultline.core.cache import Cache
from vaultline.core.errors import VaultlineError
from vaultline.policies import loader, models


def assert_matches_type(value, expected_type):
    if typing.get_origin(expected_type) is list:
        (item_type,) = typing.get_args(expected_type)
        for item in value:
            assert_matches_type(item, item_type)
    elif isinstance(expected_type, type) and models.Table in expected_type.__mro__:
        hints = typing.get_type_hints(expected_type)
        assert value.as_dict().keys() == expected_type.model_fields.keys()
        for name in expected_type.model_fields:
            assert_matches_type(getattr(value, name), hints[name])
    else:
        assert isinstance(value, expected_type)


def make_waiver_toml(rule):
    return f'[[waivers]]\nrule = "{rule}"\npath = "a"\nfingerprint = "{"0" * 16}"\nreason = "a sample"\n'.encode()


def test_cached_policy_matches_model_types(tmp_path):
    loader.load_policy(Cache(str(tmp_path)), make_waiver_toml("secret"))
    cached_policy = loader.load_policy(Cache(str(tmp_path)), make_waiver_toml("secret"))
    assert cached_policy.waivers
    assert_matches_type(cached_policy, models.Policy)


def test_waiver_accepts_unregistered_rule_id(tmp_path):
    (waiver,) = loader.load_policy(Cache(str(tmp_path)), make_waiver_toml("internal-host")).waivers
    assert waiver.rule == "internal-host"


@pytest.mark.parametrize("rule", ["private-marker", "vault-text", "private-term", "Not an id"])
def test_waiver_rejects_private_text_rule_and_invalid_id(tmp_path, rule):
    with pytest.raises(VaultlineError, match=r"waivers\[0\].rule"):
        loader.load_policy(Cache(str(tmp_path)), make_waiver_toml(rule))

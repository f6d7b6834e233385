"""Four parts read one settings file, and each owns only some of its keys."""

import os
import sys

import pytest

from labrack_shared.errors import ConfigError
from labrack_shared.settings import Settings, load_settings
from labrack_shared.settings.loading import variable_for
from labrack_shared.settings.parts import PARTS, describe_settings, settings_of

OWN = {part: settings_of(part).model_fields.keys() - Settings.model_fields for part in PARTS}


@pytest.fixture(params=PARTS)
def part(request):
    return request.param


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("LABRACK_")]:
        monkeypatch.delenv(name)
    return tmp_path / "labrack.yaml"


def test_no_key_has_two_owners():
    assert sum(map(len, OWN.values())) == len(set().union(*OWN.values()))


def test_a_part_gets_its_own_keys_and_no_others(config, part):
    config.write_text(
        "blast: {threads: 7, allow_remote: no}\nslurm: {queue: long}\n"
        "sandbox: {cpus: 3}\naudit: {keep_days: 30}\nport: 9"
    )
    given = load_settings(settings_of(part)).model_dump(exclude_defaults=True)
    del given["data_dir"]
    assert (given.pop("port"), given.pop("sandbox")) == (9, {"cpus": 3})
    assert (
        given
        == {
            "gateway": {"audit": {"keep_days": 30}},
            "research": {"blast": {"threads": 7, "allow_remote": False}},
            "hpc": {"slurm": {"queue": "long"}},
            "sandbox": {},
        }[part]
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("prot: 1", "Unknown setting prot"),
        ("_env_file: x", "Unknown setting _env_file"),
        ("blast: {thread: 1}", "Unknown setting blast.thread. Did you mean blast.threads?"),
        ("pipeline: {}", "Unknown setting pipeline. Did you mean pipelines?"),
        ("sandbox: {cpus: many}", "Setting sandbox.cpus: "),
        ("acl: []\nacl: []", "line 2 gives acl again"),
    ],
)
def test_any_part_refuses_a_bad_key_by_name(config, part, text, said):
    config.write_text(text)
    with pytest.raises(ConfigError) as raised:
        load_settings(settings_of(part))
    assert said in raised.value.message


def test_a_part_installed_alone_starts_on_the_whole_labs_settings(config, part, monkeypatch):
    own = settings_of(part)
    others = [name for name, _ in describe_settings() if name.split(".")[0] not in own.model_fields]
    for other in set(PARTS) - {part}:
        monkeypatch.setitem(sys.modules, f"labrack_{other}", None)  # As if not installed.
    config.write_text("".join(f"{key}: 1\n" for key in {name.split(".")[0] for name in others}))
    for name in others:
        monkeypatch.setenv(variable_for(name), "1")
    assert load_settings(own) == own()

    monkeypatch.setenv("LABRACK_FILE_QUOTA", "1GB")
    with pytest.raises(ConfigError, match="Did you mean LABRACK_FILES_QUOTA"):
        load_settings(own)


@pytest.mark.parametrize(
    ("part", "typed", "meant"),
    [
        ("gateway", "alc", "acl"),
        ("gateway", "ACL", "acl"),
        ("gateway", "acl_rules", "acl"),
        ("gateway", "oicd", "oidc"),
        ("research", "balst", "blast"),
    ],
)
def test_a_part_installed_alone_refuses_a_misspelling(config, monkeypatch, part, typed, meant):
    own = settings_of(part)
    for other in set(PARTS) - {part}:
        monkeypatch.setitem(sys.modules, f"labrack_{other}", None)
    config.write_text(f"{typed}: []")
    with pytest.raises(ConfigError, match=f"Unknown setting {typed}. Did you mean {meant}"):
        load_settings(own)


def test_a_secret_given_twice_is_not_printed(config):
    config.write_text("redis_url: redis://:first@127.0.0.1\nredis_url: redis://:second@127.0.0.1")
    with pytest.raises(ConfigError, match="line 2 gives redis_url again") as raised:
        load_settings(settings_of("gateway"))
    assert "first" not in str(raised.value) and "second" not in str(raised.value)


def test_values_keep_the_meaning_that_they_have_in_yaml_1_1(config, monkeypatch):
    given = {"no": False, "On": True, '"no"': "no", "y": "y", "089": "089", "010": 8, "1.5": 1.5}
    given |= {"1e-5": "1e-5", "1234e56": "1234e56", "1.0e-5": 1e-5, "12:00:00": 43200}
    params = ", ".join(f"p{number}: {text}" for number, text in enumerate(given))
    config.write_text(f"pipelines: {{registered: [{{name: a, path: a, params: {{{params}}}}}]}}")
    monkeypatch.setenv("labrack_port", "9")
    settings = load_settings(settings_of("hpc"))
    assert list(settings.pipelines.registered[0].params.values()) == list(given.values())
    assert settings.port == 9

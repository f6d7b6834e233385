import os

import pytest

from labrack_shared.errors import ConfigError
from labrack_shared.settings import Section, Settings, load_settings
from labrack_shared.settings.parts import describe_settings


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("LABRACK_")]:
        monkeypatch.delenv(name)
    return tmp_path / "labrack.yaml"


def test_flags_win_over_variables_over_the_file(config, monkeypatch):
    config.write_text("port: 1\nhost: a\nfiles: {quota: 2GB, max_upload: 5MB}\njobs:\n", "utf-16")
    monkeypatch.setenv("LABRACK_PORT", "2")
    monkeypatch.setenv("LABRACK_FILES_MAX_UPLOAD", "7MB")
    monkeypatch.setenv("LABRACK_OUTBOUND_ALLOWED_HOSTS", '["127.0.0.1"]')
    settings = load_settings(Settings, port=3, host=None)
    assert (settings.port, settings.host) == (3, "a")
    assert (settings.files.quota, settings.files.max_upload) == (2 * 10**9, 7 * 10**6)
    assert settings.outbound.allowed_hosts == ["127.0.0.1"]
    assert settings.data_dir == config.parent / "data"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file: {quota: 1GB}", "Unknown setting file. Did you mean files?"),
        ("files: {qouta: 1GB}", "Unknown setting files.qouta. Did you mean files.quota?"),
        ("port: eighty", "Setting port: "),
        ("port: [", "Cannot read"),
        ("jobs: {}\nport: 1\njobs: {}", "line 3 gives jobs again"),
        ("files: {quota: 1GB, quota: 2GB}", "gives quota again"),
        ("x: &x {quota: 1GB}\nfiles: {<<: *x, uid: 1, uid: 2}", "line 2 gives uid again"),
        ('files: ""', "Setting files: "),
        ("- port", "`key: value`"),
    ],
)
def test_a_bad_file_stops_the_start_by_name(config, text, cause):
    config.write_text(text)
    with pytest.raises(ConfigError) as raised:
        load_settings(Settings)
    assert cause in raised.value.message


def test_an_unknown_variable_stops_the_start_by_name(config, monkeypatch):
    monkeypatch.setenv("LABRACK_FILE_QUOTA", "1GB")
    with pytest.raises(ConfigError, match=r"LABRACK_FILE_QUOTA.*Did you mean LABRACK_FILES_QUOTA"):
        load_settings(Settings)


def test_a_named_file_must_exist(config):
    with pytest.raises(ConfigError, match="Cannot read"):
        load_settings(Settings, config)


def test_settings_reach_a_job_unchanged():
    assert Settings.model_validate_json(Settings().model_dump_json()) == Settings()


def test_every_setting_has_help():
    assert [name for name, field in describe_settings() if not field.description] == []


def test_the_variables_that_kubernetes_sets_for_services_are_no_settings(config, monkeypatch):
    for service in ("LABRACK", "LABRACK_SANDBOX", "LABRACK_FILES"):
        monkeypatch.setenv(f"{service}_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv(f"{service}_SERVICE_PORT", "80")
        monkeypatch.setenv(f"{service}_SERVICE_PORT_HTTP", "80")
        monkeypatch.setenv(f"{service}_PORT", "tcp://127.0.0.1:80")
        monkeypatch.setenv(f"{service}_PORT_80_TCP", "tcp://127.0.0.1:80")
        monkeypatch.setenv(f"{service}_PORT_80_TCP_ADDR", "127.0.0.1")
    assert load_settings(Settings) == Settings()
    config.write_text("port: 9000")
    assert load_settings(Settings).port == 9000


def test_a_server_reads_its_own_block(config, monkeypatch):
    class Imaging(Section):
        pixel_microns: float = 1
        channels: int = 1

    class ImagingSettings(Settings):
        imaging: Imaging = Imaging()

    config.write_text("imaging: {pixel_microns: 0.65}")
    monkeypatch.setenv("LABRACK_IMAGING_CHANNELS", "4")
    assert load_settings(ImagingSettings)[Imaging] == Imaging(pixel_microns=0.65, channels=4)
    config.write_text("imaging: {pixel_micron: 0.65}")
    with pytest.raises(ConfigError, match=r"Did you mean imaging\.pixel_microns"):
        load_settings(ImagingSettings)

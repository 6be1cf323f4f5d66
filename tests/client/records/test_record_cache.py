import os
import shutil

import pytest

from exports import column, contents, results, write_site
from fedward_client.records import cache, reading
from fedward_client.records.reading import read_records
from fedward_shared.vocabulary.concepts import Concept


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDWARD_CACHE", str(tmp_path / "cache"))
    return write_site(tmp_path / "site", observations=results("sbp", "120", "high"))


@pytest.fixture
def readings(monkeypatch):
    """Has an entry for each time that an export was opened."""
    opened, export = [], reading.Export
    monkeypatch.setattr(reading, "Export", lambda *given: opened.append(1) or export(*given))
    return opened


def entries():
    return list(cache.cache_folder().glob("*/*"))


def test_unchanged_records_are_read_once_and_the_site_folder_is_left_alone(site, readings):
    before = site.stat().st_mtime_ns
    (first, notes), (second, again) = read_records(site), read_records(site)
    assert len(readings) == 1
    assert (contents(second), again) == (contents(first), notes)
    assert notes and site.stat().st_mtime_ns == before
    assert cache.cache_folder().stat().st_mode & 0o077 == 0


def test_a_change_that_keeps_the_size_and_date_is_seen(site):
    file = site / "observations.csv"
    state = file.stat()
    read_records(site)
    file.write_text(file.read_text().replace("120", "130"))
    os.utime(file, ns=(state.st_atime_ns, state.st_mtime_ns))
    assert column(read_records(site)[0].observations, "value") == [130]
    assert len(entries()) == 1


def test_a_new_file_setting_concept_or_release_is_seen(site, readings, monkeypatch):
    read_records(site)
    assert column(read_records(write_site(site, patients="patient,sex\n1,F"))[0].patients, "sex") == ["female"]
    assert len(read_records(site, {"sbp": Concept(limits=(0, 100))})[0].observations) == 0
    assert len(read_records(site)[0].observations) == 1
    assert len(read_records(write_site(site, {"codes": {"sbp": None}}))[0].observations) == 0
    assert len(readings) == 4
    release = shutil.copytree(cache.CLIENT, site.parent / "release", ignore=shutil.ignore_patterns("__pycache__"))
    (release / "records/units.py").write_text("")
    monkeypatch.setattr(cache, "RELEASE", cache.release_digest(release, cache.SHARED))
    read_records(site)
    assert len(readings) == 5


def test_an_export_that_changes_while_it_is_read_is_not_cached(site, monkeypatch):
    export = reading.Export
    monkeypatch.setattr(reading, "Export", lambda *given: (site / "observations.csv").touch() or export(*given))
    read_records(site)
    assert not entries()


@pytest.mark.parametrize(
    "settings", [{"cache": False}, {"tables": {"stays": "SELECT '1' AS patient, current_date AS time"}}]
)
def test_some_sources_are_never_cached_and_lose_their_earlier_copy(site, settings):
    read_records(site)
    read_records(write_site(site, settings))
    assert not entries()


def test_a_linked_file_is_read_and_a_change_to_its_target_is_seen(site, tmp_path):
    target = (site / "observations.csv").rename(tmp_path / "elsewhere.csv")
    (site / "observations.csv").symlink_to(target)
    assert column(read_records(site)[0].observations, "value") == [120]
    target.write_text(results("sbp", "99"))
    assert column(read_records(site)[0].observations, "value") == [99]


def test_a_damaged_entry_is_replaced(site, readings):
    expected = contents(read_records(site)[0])
    (entries()[0] / "observations.arrow").write_bytes(b"ARROW1")
    assert contents(read_records(site)[0]) == contents(read_records(site)[0]) == expected
    assert len(readings) == 2


def test_a_cache_that_cannot_be_written_is_only_mentioned(site, monkeypatch, caplog):
    monkeypatch.setenv("FEDWARD_CACHE", str(site / "site.yaml"))
    assert len(read_records(site)[0].observations) == 1
    assert "FEDWARD_CACHE" in caplog.text


def test_the_copy_of_a_deleted_site_goes_too(site):
    read_records(site)
    read_records(site.rename(site.with_name("moved")))
    assert len(entries()) == 1

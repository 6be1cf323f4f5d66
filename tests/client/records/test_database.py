"""Sources that read a real PostgreSQL, which these tests start on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import traceback
from pathlib import Path

import psycopg
import pytest

from exports import at, column, contents, read_site
from fedward_shared.errors import FedwardError

PASSWORD = "p@ss:w/rd%41"
TABLES = """
    CREATE TABLE patients (patient text, sex char(3), birth date, name text);
    INSERT INTO patients VALUES ('007', 'F', '1950-03-04', 'secret'), ('8', NULL, NULL, 'secret');
    CREATE TABLE "Observations" ("Patient" text, "time" timestamptz, code text, value numeric, unit text);
    INSERT INTO "Observations" VALUES ('007', '2180-07-01 12:00+02', 'creatinine', 88.4, 'µmol/L');
    CREATE SCHEMA ward;
    CREATE TABLE ward.pulses AS
    SELECT '8' AS who, timestamp '2024-01-01' + n * interval '1 minute' AS taken, n % 200 AS hr
    FROM generate_series(1, 60000) AS n"""


@pytest.fixture(scope="module")
def url():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        pytest.skip("no PostgreSQL server is installed")
    user = "nobody" if os.getuid() == 0 else None  # The server refuses to run as root.
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, Path(folder, "password")) if user else ():
            shutil.chown(path, user)

        def run(program, *arguments):
            command = [Path(found).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "reader", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N")
        run("pg_ctl", "start", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -F -c unix_socket_directories=''")
        try:
            address = f"postgresql://reader@127.0.0.1:{port}/postgres"
            with psycopg.connect(address, password=PASSWORD) as connection:
                connection.execute(TABLES)
            yield address
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def settings(url, monkeypatch):
    monkeypatch.setenv("WAREHOUSE_PASSWORD", PASSWORD)
    return {"database": url, "password_variable": "WAREHOUSE_PASSWORD"}


def test_a_shipped_source_reads_a_database_as_it_reads_files(tmp_path, settings):
    files, _ = read_site(
        tmp_path / "files",
        patients="patient,sex,birth\n007,F,1950-03-04\n8,,",
        observations="patient,time,code,value,unit\n007,2180-07-01T10:00Z,creatinine,88.4,umol/L",
    )
    assert len(files.observations) == 1
    assert contents(read_site(tmp_path / "live", settings)[0]) == contents(files)


def test_a_query_runs_on_the_server_and_every_reading_is_fresh(tmp_path, settings, url):
    query = (
        "SELECT who AS patient, taken AS time, 'heart_rate' AS code, hr AS value FROM ward.pulses WHERE who LIKE '8%'"
    )
    settings |= {"inputs": {"observations": {"query": query}}, "time_zone": "Asia/Tokyo"}
    records, _ = read_site(tmp_path, settings)
    assert column(records.observations, "value") == [n % 200 for n in range(1, 60_001)]
    assert column(records.observations, "time")[:1] == at("2023-12-31 15:01")
    with psycopg.connect(url, password=PASSWORD) as connection:
        connection.execute("DELETE FROM ward.pulses WHERE hr > 0")
    assert len(read_site(tmp_path, settings)[0].observations) == 300


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"table": "ward.beds", "optional": False}, "has no table ward.beds"),
        ({"table": "ward.pulses"}, "has no column patient, time"),
        ({"query": "SELECT bed FROM patients"}, 'column "bed" does not exist'),
        ({"query": "SELECT name::int FROM patients"}, "InvalidTextRepresentation"),
        ({"query": "SELECT * FROM patients FOR UPDATE"}, "ReadOnlySqlTransaction"),
    ],
)
def test_a_wrong_input_is_refused_without_showing_a_record(tmp_path, settings, entry, words):
    with pytest.raises(FedwardError, match=words) as refusal:
        read_site(tmp_path, settings | {"inputs": {"stays": entry}})
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("reader@", "reader:hunter2@", "refused the user or password"),
        ("reader@", "reader:a@hunter2@", "two @ signs"),
        ("postgresql://reader@", "nosuchbase://reader:hunter2@", "no Python driver"),
        ("postgresql://reader@", "password=hunter2 ", "not a URL"),
    ],
)
def test_no_error_shows_the_password(tmp_path, url, old, new, words):
    with pytest.raises(FedwardError, match=words) as refusal:
        read_site(tmp_path, {"database": url.replace(old, new)})
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))

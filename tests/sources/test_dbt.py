import json
from pathlib import Path

import pytest
from support.sources import Reader, utc

from pipegauge._model.errors import SourceError


def result(name="model.shop.orders", status="success", response=None, **fields):
    timing = [
        {
            "name": "execute",
            "started_at": "2026-06-15T02:00:05.000000Z",
            "completed_at": "2026-06-15T02:00:09Z",
        },
        {
            "name": "compile",
            "started_at": "2026-06-15T02:00:04.000000Z",
            "completed_at": "2026-06-15T02:00:05Z",
        },
    ]
    usual = {"unique_id": name, "status": status, "timing": timing, "execution_time": 5.0, "message": "OK"}
    return usual | {"adapter_response": response or {}} | fields


def write(*results, path="target/run_results.json", version=6, invocation="i1", **args):
    metadata = {
        "dbt_schema_version": f"https://schemas.getdbt.com/dbt/run-results/v{version}.json",
        "generated_at": "2026-06-15T02:10:00.000000Z",
        "invocation_id": invocation,
    }
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(
        json.dumps({"metadata": metadata, "results": results, "args": {"which": "run"} | args})
    )


def read(**settings):
    return Reader(type="dbt", path="target", **settings).read()


@pytest.mark.parametrize("version", range(1, 8))
def test_every_schema_version_and_fields_yet_to_come(version):
    write(result(response={"code": "SELECT", "rows_affected": 99}, novelty=1), version=version)
    [run] = read(prefix="prod/")
    assert (run.pipeline, run.run_id, run.rows, run.duration_seconds) == (
        "prod/model.shop.orders",
        "i1",
        99,
        5,
    )
    assert run.started_at == utc(2026, 6, 15, 2, 0, 5)


@pytest.mark.parametrize(
    ("response", "rows"),
    [
        pytest.param({"code": "CREATE VIEW", "rows_affected": -1}, None, id="postgres view"),
        pytest.param({"code": "SELECT", "rows_affected": 0}, 0, id="postgres empty table"),
        pytest.param({"code": "SELECT", "rows_affected": 1}, 1, id="postgres one row"),
        pytest.param({"_message": "SUCCESS", "rows_affected": 31}, 31, id="redshift"),
        pytest.param({"_message": "SUCCESS", "rows_affected": -1}, None, id="redshift unknown"),
        pytest.param({"code": "SUCCESS", "rows_affected": 1}, None, id="snowflake status row"),
        pytest.param({"code": "SUCCESS", "rows_affected": 1, "rows_inserted": 0}, None, id="snowflake empty"),
        pytest.param({"code": "SUCCESS", "rows_affected": 1, "rows_inserted": 1}, 1, id="snowflake one row"),
        pytest.param({"code": "SUCCESS", "rows_affected": 160}, 160, id="snowflake merge"),
        pytest.param({"code": "SCRIPT", "bytes_processed": 9}, None, id="bigquery script"),
        pytest.param({"_message": "OK", "rows_affected": 0}, None, id="sql server delete"),
        pytest.param({"_message": "OK"}, None, id="duckdb"),
    ],
)
def test_a_count_that_is_none_is_unknown(response, rows):
    write(result(response=response))
    assert [run.rows for run in read()] == [rows]


def test_statuses_and_empty_timing():
    statuses = ["error", "no-op", "partial success", "reused", "skipped"]
    tests = [result("test.shop.unique_id", "fail"), result("operation.shop.on-run-end-0")]
    write(
        *(result(f"model.shop.{each}", each, timing=[], message="why") for each in statuses),
        *tests,
        which="build",
    )
    runs = read()
    assert [run.status for run in runs] == ["failed", "succeeded", "failed", "succeeded", "cancelled"]
    assert [run.duration_seconds for run in runs] == [5, None, None, None, None]
    assert {run.started_at for run in runs} == {utc(2026, 6, 15, 2, 10)}
    assert runs[0].message == "why"


@pytest.mark.parametrize(
    "args", [{"which": "compile"}, {"which": "generate"}, {"which": "test"}, {"empty": True}]
)
def test_only_loads_count(args):
    write(result(), **args)
    reader = Reader(type="dbt", path="target")
    assert reader.read() == []
    assert "no loads" in reader.notes


def test_only_new_files_are_read_and_a_full_refresh_is_a_backfill():
    write(result())
    reader = Reader(type="dbt", path="target")
    assert [run.mark for run in reader.read()] == [None]
    write(result(), path="target/kept/run_results_2.json", invocation="i2", full_refresh=True)
    assert [(run.run_id, run.mark) for run in reader.read()] == [("i2", "backfill")]
    assert reader.read() == []


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (
            b'{"metadata": {"dbt_schema_version": "https://schemas.getdbt.com/dbt/manifest/v12.json"}}',
            "run-results",
        ),
        (b'{"metadata": {"dbt_sch', "not a whole run_results.json"),
        (b"[" * 100_000, "not a whole run_results.json"),
        ("{}".encode("utf-16"), "not UTF-8"),
    ],
    ids=["manifest", "cut short", "nested", "utf-16"],
)
def test_a_wrong_file_is_named(content, problem):
    Path("results.json").write_bytes(content)
    with pytest.raises(SourceError, match=rf"results\.json.*{problem}"):
        Reader(type="dbt", path="results.json").read()


def test_no_file_is_a_failure():
    with pytest.raises(SourceError, match="target: no such file"):
        read()

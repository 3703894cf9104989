"""What a user sees of a source, through `pipegauge check`."""

import csv
from datetime import timedelta
from pathlib import Path

from support.sources import NOW

from pipegauge._model import clock

DAY = timedelta(days=1)


def anomalies(cli, monkeypatch, at):
    monkeypatch.setattr(clock, "now", lambda: at)
    ran = cli("check", "--format", "csv")
    assert ran.status in (0, 1), ran.err
    verdicts = csv.DictReader(ran.out.splitlines())
    return {(row["at"][:10], row["check"]) for row in verdicts if row["verdict"] == "anomalous"}


def test_a_table_s_unfinished_day_is_not_missing_and_its_empty_day_is_caught(cli, monkeypatch, warehouse):
    warehouse.run("""create table orders as select day + n * interval '1 second' as created
        from generate_series(timestamp '2026-04-01', '2026-06-14', '1 day') day, generate_series(1, 300) n""")
    source = f'type = "table"\nurl = "{warehouse.url}"\ntable = "orders"\ncolumn = "created"'
    Path("pipegauge.toml").write_text(f"[sources.orders]\n{source}")
    assert anomalies(cli, monkeypatch, NOW + DAY * 0.49) == set()
    assert anomalies(cli, monkeypatch, NOW + DAY) == {("2026-06-15", "rows")}

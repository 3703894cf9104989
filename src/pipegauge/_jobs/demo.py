"""`demo`: generated runs, sent through the real import, store, check and report."""

import json
from pathlib import Path

from sqlalchemy import URL

from pipegauge._config.load import load_config
from pipegauge._jobs.check import check_store
from pipegauge._jobs.demo_fleet import fleet
from pipegauge._jobs.importing import Imported, import_files
from pipegauge._jobs.outcome import Outcome, Progress
from pipegauge._jobs.report import write_report
from pipegauge._model import clock
from pipegauge._model.errors import InputError
from pipegauge._model.runs import run_frame

FOLDER = Path("pipegauge-demo")
CONFIG, RUNS, REPORT = (FOLDER / name for name in ("pipegauge.toml", "runs.csv", "report.html"))

_STAMP = "# Written by `pipegauge demo`, which replaces this file and its store each time."
_SETTINGS = """
[pipelines.revenue_mart]
after = ["orders", "payments"]
"""


def demo(progress: Progress) -> tuple[Imported, Outcome]:
    _start_afresh()
    runs = run_frame(run for runs in fleet(clock.now()).values() for run in runs)
    runs.drop("run_id", "mark").sort("started_at").write_csv(RUNS, datetime_format="%Y-%m-%dT%H:%M:%SZ")
    config = load_config(CONFIG)
    imported = import_files([str(RUNS)], config, config.files, progress)
    outcome = check_store(config, progress=progress)
    progress("Writing the report", 0, None)
    write_report(config, REPORT)
    return imported, outcome


def _start_afresh() -> None:
    ours = CONFIG.is_file() and CONFIG.read_bytes().startswith(_STAMP.encode())
    if not ours and FOLDER.exists() and (FOLDER.is_file() or any(FOLDER.iterdir())):
        raise InputError(f"{FOLDER} exists, and is not the demo's. Rename it, or run this in another folder.")
    FOLDER.mkdir(exist_ok=True)
    store = FOLDER.resolve() / "demo.db"
    for suffix in ("", "-wal", "-shm"):
        Path(f"{store}{suffix}").unlink(missing_ok=True)
    # A whole path, so that the file works from any folder.
    url = URL.create("sqlite", database=store.as_posix()).render_as_string().replace("${", "$${")
    CONFIG.write_text(
        f"{_STAMP}\nstore = {json.dumps(url, ensure_ascii=False)}\n{_SETTINGS}", encoding="utf-8"
    )

"""How long Today takes to open with a large fleet, and how large that fleet's report is.

    python benchmarks/today_page.py [--pipelines 10000] [--days 30]

Imports and checks generated nightly runs, of which one in fifty ends badly, then times the real server.
With Playwright installed and `chromium` on PATH, it also times a browser, from the request to `load`.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import polars as pl
from serving import Server

PAGES = (
    "/",
    "/?q=load_00042",
    "/?state=normal&page=50",
    "/pipeline?name=load_00042",
    "/incidents",
    "/metrics",
)
REPEATS = 7


def fleet(pipelines: int, days: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    number, day = np.divmod(np.arange(pipelines * days), days)
    broken = (day == days - 1) & (number % 50 == 0)
    size = random.lognormal(9, 1, pipelines)[number] * random.normal(1, 0.02, number.size)
    latest = int(datetime.now(UTC).timestamp()) - 3600
    runs = pl.DataFrame(
        {
            "pipeline": number,
            "started_at": latest - (days - 1 - day) * 86_400,
            "rows": np.where(broken, size / 3, size).astype(int),
            "duration_seconds": random.normal(600, 15, number.size).round(),
        }
    )
    return runs.with_columns(
        pl.format("load_{}", pl.col("pipeline").cast(pl.String).str.zfill(5)).alias("pipeline"),
        pl.from_epoch("started_at").dt.replace_time_zone("UTC"),
    )


def show(what: str, action) -> None:
    times = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        action()
        times.append((time.perf_counter() - began) * 1000)
    print(f"{what:<32} first {times[0]:5.0f} ms   median {statistics.median(times):5.0f} ms")


def in_browser(url: str, chromium: str) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )
        page = browser.new_page()
        show("/ in Chromium", lambda: page.goto(url))
        print(page.locator(".title p").inner_text(), "·", page.locator("h2").first.inner_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pipelines", type=int, default=10_000)
    parser.add_argument("--days", type=int, default=30)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        server = Server(folder)
        fleet(given.pipelines, given.days).write_parquet(folder / "runs.parquet")
        for command in (("import", "runs.parquet"), ("check",), ("report", "--out", "report.html")):
            process = server.command(*command)
            process.communicate()
            if process.returncode > 1:
                sys.exit(f"pipegauge {command[0]} failed.")
        print(f"The report is {(folder / 'report.html').stat().st_size / 1e6:.1f} MB.")
        with server:
            opener = build_opener(ProxyHandler({}))
            opener.open(f"{server.url}/healthz")
            for path in PAGES:
                show(path, lambda path=path: opener.open(server.url + path).read())
            if chromium := shutil.which("chromium"):
                in_browser(server.url, chromium)


if __name__ == "__main__":
    main()

"""Time to check the last day of a fleet: `seasonal`, `classic` and a plain scikit-learn loop.

    python benchmarks/speed.py [--pipelines 10000]

The two methods are whole processes on a CSV file of 180 runs a pipeline, the median of three.
The loop judges rows only, in memory, and is timed on its first 100 pipelines and scaled up.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import polars as pl
from plain_forest import flagged
from scale import blocks, measure, write

RUNS, SAMPLE = 180, 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pipelines", type=int, default=10_000)
    pipelines = parser.parse_args().pipelines
    with tempfile.TemporaryDirectory() as folder:
        fleet, output = Path(folder, "fleet.csv"), Path(folder, "verdicts.csv")
        write(fleet, blocks(pipelines, RUNS, "time"))
        for method in ("seasonal", "classic"):
            trials = [
                measure(["check", str(fleet), "--method", method, "--format", "csv"], output)
                for _ in range(3)
            ]
            seconds, _, megabytes = (median(figures) for figures in zip(*trials, strict=True))
            print(f"{method:13} {seconds:7.1f} s {megabytes:6,.0f} MB")

    sample = pl.concat(blocks(SAMPLE, RUNS, "pipeline")).partition_by("pipeline")
    began = time.perf_counter()
    for runs in sample:
        flagged(runs, "rows", RUNS - 1)
    seconds = (time.perf_counter() - began) / SAMPLE * pipelines
    print(f"{'scikit-learn':13} {seconds:7.1f} s, scaled from {SAMPLE} pipelines")


if __name__ == "__main__":
    main()

"""The process: `pipegauge` and `python -m pipegauge`."""

import gc


def main() -> None:
    # Python's default has the collector walk the imported modules over and over, and once more at exit.
    gc.set_threshold(50_000)
    from pipegauge._cli import main as command_line

    try:
        command_line()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()

"""The process's entry point, with the settings that suit a process of its own and no library."""

import gc
import os


def run() -> None:
    # Start-up and exit make and drop little garbage, and searching for it costs a tenth of a short run.
    gc.set_threshold(200_000)
    # NumPy's BLAS threads would otherwise spin from the moment they are loaded, beside our own.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    from trainops_cli.main import main

    try:
        main(prog_name="trainops")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()

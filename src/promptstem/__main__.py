"""The program's entry point."""

import atexit
import gc

from promptstem.cli.main import main


def run() -> None:
    # Looking for cycles during imports and at exit takes a quarter of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    main(prog_name="promptstem")


if __name__ == "__main__":
    run()

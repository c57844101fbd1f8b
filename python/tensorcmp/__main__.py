"""The ``tensorcmp`` command."""

import signal
import sys

from tensorcmp._native import run_command


def main() -> int:
    # Python's own handler would wait for the comparison to end.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(["tensorcmp", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())

"""Sets up .venv with the tested dependency versions, and runs one of the project's jobs in it.

python3 dev.py demo [FOLDER]      the whole story, on simulated models
python3 dev.py test [ARGUMENTS]   the tests; arguments go to pytest
python3 dev.py lint               ruff, mypy and import-linter
python3 dev.py bench [NAME ...]   the benchmarks, beside their peers
python3 dev.py setup              install everything, other products included
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")


def install(*extras: str) -> None:
    """Does nothing if these extras are in place and the requirements have not changed."""
    requirements = b"".join(
        (ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")
    )
    stamps = [VENV / f"installed-{extra}" for extra in extras]
    digest = hashlib.sha256(requirements).hexdigest()
    if all(stamp.exists() and stamp.read_text() == digest for stamp in stamps):
        return
    print(f"Installing promptstem into {VENV.name} ...", file=sys.stderr)
    if not BIN.exists():
        venv.create(VENV, with_pip=True)
    project = f".[{','.join(extras)}]"
    run("python", "-m", "pip", "install", "-q", "-c", "constraints.txt", "-e", project)
    for stamp in stamps:
        stamp.write_text(digest)


def run(program: str, *arguments: str, cwd: Path = ROOT) -> None:
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    if status := subprocess.call([BIN / program, *arguments], cwd=cwd, env=environment):
        sys.exit(status)


def main(arguments: list[str]) -> None:
    match arguments:
        case ["demo", *rest]:
            install("server")
            run("promptstem", "demo", *rest, cwd=Path.cwd())
            print(f"\nTo put `promptstem` on your PATH: source {os.path.relpath(BIN / 'activate')}")
        case ["test", *rest]:
            install("test")
            run("pytest", "-n", "auto", *rest)
        case ["lint"]:
            install("test", "lint", "peers")
            run("ruff", "check")
            run("ruff", "format", "--check")
            run("mypy")
            run("lint-imports")
        case ["bench", *rest]:
            install("test", "peers")
            run("python", "benchmarks/run.py", *rest)
        case ["setup"]:
            install("server", "test", "lint", "peers")
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])

"""Set up a private environment in .venv, then run a task in it.

    python3 run.py example          fit and plot a real data set
    python3 run.py test [ARGS]      run the tests
    python3 run.py COMMAND [ARGS]   run any module in that environment, such as bayeszoo or ruff

This file runs on an old Python, and looks for a new enough one itself.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
LOCK = ROOT / "requirements.lock"
VERSIONS = ("3.13", "3.12", "3.14")
TASKS = {
    "example": "bayeszoo fit dp_mixture faithful --columns waiting --seed 1 --plot faithful.png",
    "test": f"pytest -n {min(os.cpu_count() or 1, 4)} --dist loadgroup --no-loadscope-reorder",
}


def find_python() -> str:
    """An interpreter of 3.12 or newer: this one, one on the PATH, or one that pyenv keeps."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    candidates = [sys.executable]
    for version in VERSIONS:
        candidates.append(shutil.which(f"python{version}"))
        candidates += map(str, sorted(pyenv.glob(f"versions/{version}.*/bin/python")))
    check = "import ensurepip, sys; sys.exit(sys.version_info < (3, 12))"
    for candidate in filter(None, candidates):
        if subprocess.run([candidate, "-c", check], capture_output=True).returncode == 0:
            return candidate
    sys.exit("bayeszoo needs Python 3.12 or newer with its venv module; please install one.")


def install() -> None:
    """Install the locked packages and this checkout, unless that has been done."""
    stamp = VENV / "installed"
    wanted = LOCK.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)
    digest = hashlib.sha256(wanted).hexdigest()
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == digest:
        return
    print("Installing into .venv, which takes a minute or two.", file=sys.stderr)
    if not PYTHON.exists():
        subprocess.run([find_python(), "-m", "venv", str(VENV)], check=True)
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--compile", "--no-deps"]
    subprocess.run([*pip, "-r", str(LOCK)], check=True)
    subprocess.run([*pip, "-e", str(ROOT)], check=True)
    stamp.write_text(digest)


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(__doc__)
        return 0
    try:
        install()
    except subprocess.CalledProcessError:
        sys.exit("The installation failed; the reason is above.")
    task = arguments[0]
    command = [str(PYTHON), "-m", *TASKS.get(task, task).split(), *arguments[1:]]
    process = subprocess.Popen(command, cwd=ROOT if task == "test" else None)
    while True:
        try:
            return process.wait()
        except KeyboardInterrupt:  # the task has it too, and may want to finish up
            continue


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

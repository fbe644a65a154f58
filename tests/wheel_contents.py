"""Fail unless a wheel contains exactly the tracked sources. `nox -s package` runs this."""

import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

pyproject = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))
package_directories = pyproject["tool"]["setuptools"]["package-dir"].values()
tracked_paths = {
    f"vaultline/{path}" for path in subprocess.check_output(["git", "ls-files", *package_directories]).decode().split()
}
with zipfile.ZipFile(sys.argv[1]) as wheel:
    wheel_paths = {name for name in wheel.namelist() if ".dist-info/" not in name}
if wheel_paths != tracked_paths:
    missing_paths, untracked_paths = sorted(tracked_paths - wheel_paths), sorted(wheel_paths - tracked_paths)
    sys.exit(f"Missing from the wheel: {missing_paths}\nNot tracked: {untracked_paths}")

"""`make versions`: a quick part of the tests, in an environment that is removed afterwards.

lowest: each direct dependency at exactly the lower bound that pyproject.toml declares.
newest: what `make demo` installs, on the newest Python.
"""

import argparse
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv")

USER_EXTRAS = "console", "fast", "msk", "postgres", "registry", "s3", "baselines", "plots"
TEST_TOOLS = "hypothesis", "openpyxl", "pandas", "polars", "pytest", "pytest-timeout"
TESTS = (
    "tests/schemas",
    "tests/files",
    "tests/store/test_store.py",
    "tests/stored",
    "tests/kafka/test_contract.py",
    "tests/commands/test_cli.py::test_the_demo_catches_its_anomalies[game]",
    # These need the registry's serializers.
    "--ignore=tests/schemas/test_fuzz.py",
    "--ignore=tests/schemas/test_avro_limits.py",
    # This one spends half a minute waiting.
    "-k=not test_a_group_starts_at_the_earliest",
)


def lowest() -> list[str]:
    """Pin each lower bound exactly, since a resolver would skip one that cannot be installed."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    declared = project["dependencies"] + [need for extra in USER_EXTRAS for need in extras[extra]]
    if unbounded := [need for need in declared if ">=" not in need.partition(";")[0]]:
        sys.exit(f"No lower bound is declared for {', '.join(unbounded)}")
    # The test tools are not pinned, since their pinned releases may need more than these bounds.
    return [*(need.replace(">=", "==", 1) for need in declared), "--editable=."]


def newest() -> list[str]:
    # lz4 has no wheel for Python 3.15 yet, so it is compiled.
    return ["--constraints=constraints.txt", "--no-binary=lz4", "--editable=.[fast]"]


def run(*command: str | Path) -> None:
    if code := subprocess.run(command, cwd=ROOT).returncode:
        sys.exit(code)


def main() -> None:
    ends = {"lowest": lowest, "newest": newest}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("end", choices=ends)
    parser.add_argument("python", help="the interpreter's name or path")
    arguments, for_pytest = parser.parse_known_args()
    with tempfile.TemporaryDirectory(prefix="ringfence-versions-") as folder:
        python = Path(folder, "bin/python")
        run(UV, "venv", "--python", arguments.python, folder)
        packages = *ends[arguments.end](), *TEST_TOOLS
        run(UV, "--no-progress", "pip", "install", "-p", python, "--only-binary=:all:", *packages)
        options = "-q", "-p", "no:cacheprovider", "--kafka=embedded"
        run(python, "-m", "pytest", *options, *TESTS, *for_pytest)


if __name__ == "__main__":
    main()

"""Runs the benchmarks one after another, each in a process of its own. Each prints Markdown tables."""

import argparse
import subprocess
import sys
from pathlib import Path

# Each benchmark, and the subfolder of the public data that it needs.
BENCHMARKS = {
    "race": None,
    "variants": None,
    "latency": None,
    "groups": None,
    "cores": None,
    "table": None,
    "formats": None,
    "predict_speed": None,
    "commands": None,
    "memory": None,
    "fit_speed": "benchmark",
    "defaults": ".",
    "quality": "benchmark",
    "algorithms": "benchmark",
    "drift": "drift",
    "anomalies": "anomalies",
    "embeddings": "text",
    "text": "text",
}


def module_of(name: str) -> str:
    """The module of the benchmark `name`, in whichever subfolder it lies."""
    root = Path(__file__).parent
    (file,) = root.rglob(f"{name}.py")
    return ".".join(file.relative_to(root.parent).with_suffix("").parts)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(BENCHMARKS), help=f"any of: {', '.join(BENCHMARKS)}")
    parser.add_argument("--data", type=Path, help="the folder of public data; see docs/benchmarks.md")
    options = parser.parse_args()
    if unknown := set(options.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    for name in options.names:
        print(f"\n## {name}\n", flush=True)
        subfolder = BENCHMARKS[name]
        if subfolder and not options.data:
            print("Left out: it needs --data.", flush=True)
        else:
            data = [options.data / subfolder] if subfolder else []
            subprocess.run([sys.executable, "-m", module_of(name), *data], check=True)


main()

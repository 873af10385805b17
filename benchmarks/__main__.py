"""Run the named benchmarks, or all of them, each in a process of its own."""

import subprocess
import sys

BENCHMARKS = ("learners", "study", "stream", "serving", "trust", "deep", "accuracy", "commands")

for name in sys.argv[1:] or BENCHMARKS:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)

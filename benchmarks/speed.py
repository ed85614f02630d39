"""The tables of docs/validation/speed.md: python benchmarks/speed.py [TOPIC ...]"""

import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    scripts = {
        path.stem.removeprefix("speed_"): path for path in Path(__file__).parent.glob("speed_*.py")
    }
    for topic in sys.argv[1:] or sorted(scripts):
        print(f"\n## {topic}\n", flush=True)
        # A process each, so that one topic's threads and imports do not affect the next.
        subprocess.run([sys.executable, scripts[topic]], check=True)

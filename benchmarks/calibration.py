"""Calibrate the stored scores of five published PRMs, each alone and all as a learned ensemble.

    python benchmarks/calibration.py DATA

Exits 1 if a calibration error is over 0.05, a Brier score is no better than the base rate's, or
fitted thresholds add under 5 points of F1 on average.
"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import fmean

MAX_ERROR, LEAST_GAIN = 0.05, 0.05


def calibrate(data: Path, name: str, flags: list[str]) -> dict:
    command = [sys.executable, "-m", "misstep", "calibrate", data / "processbench", "--json"]
    found = json.loads(subprocess.check_output([*command, *flags]))
    print(
        f"| {name} | {found['method']} | {found['ece_before']:.3f} → {found['ece_after']:.3f} | "
        f"{found['brier_before']:.3f} → {found['brier_after']:.3f} | "
        f"{found['brier_base_rate']:.3f} | "
        f"{100 * found['f1_before']:.1f} → {100 * found['f1_after']:.1f} |"
    )
    return found


def main(data: Path) -> int:
    files = sorted((data / "processbench-scores").glob("*.jsonl"))
    flags = [f"--scorer=file:{file}" for file in files]
    print("| Scorer | Method | Calibration error | Brier score | Base rate's | Mean F1 (%) |")
    each = [calibrate(data, file.stem, [flag]) for file, flag in zip(files, flags, strict=True)]
    calibrate(data, "All five, learned weights", [*flags, "--ensemble=learned"])
    gain = fmean(one["f1_change"] for one in each)
    print(f"A fitted threshold adds {100 * gain:.1f} points of F1 on average.")
    missed = (o["ece_after"] > MAX_ERROR or o["brier_after"] >= o["brier_base_rate"] for o in each)
    return int(any(missed) or gain < LEAST_GAIN)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))

"""A run's figures, as JSON and as a chart."""

import json
import os
import platform
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from .figures import Figure

FOLDER = Path(__file__).parent.parent / "build" / "benchmarks"


def write(figures: Sequence[Figure]) -> list[Path]:
    FOLDER.mkdir(parents=True, exist_ok=True)
    run = {
        "version": 1,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "machine": f"{platform.platform()}, {os.cpu_count()} cores",
        "python": platform.python_version(),
        "figures": [asdict(figure) | {"verdict": figure.verdict} for figure in figures],
    }
    (data := FOLDER / "results.json").write_text(json.dumps(run, indent=2))
    (chart := FOLDER / "results.svg").unlink(missing_ok=True)
    if shares := [(f, share) for f in figures if (share := f.share_of_budget) is not None]:
        _draw(shares, chart)
    return [path for path in (data, chart) if path.exists()]


def _draw(shares: Sequence[tuple[Figure, float]], path: Path) -> None:
    from matplotlib import figure, rc_context

    with rc_context({"svg.fonttype": "none", "font.size": 9}):
        sheet = figure.Figure((9, 0.8 + 0.25 * len(shares)), layout="constrained")
        axes = sheet.subplots()
        bars = axes.barh(
            [each.measure for each, _ in shares],
            [share for _, share in shares],
            color=["#c0392b" if each.missed else "#2e86c1" for each, _ in shares],
        )
        axes.bar_label(bars, [each.amount for each, _ in shares], padding=3)
        axes.axvline(1, color="black", linewidth=1)
        axes.set_xlabel("Share of its budget (shorter is better)")
        axes.margins(x=0.15, y=0.01)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
        sheet.savefig(path, metadata={"Date": None})

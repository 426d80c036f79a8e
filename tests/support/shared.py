import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def design_study(shared):
    """The study that design.md prints."""
    return re.search(r"```yaml\n(.*?)```", (shared / "design.md").read_text(encoding="utf-8"), re.DOTALL)[1]

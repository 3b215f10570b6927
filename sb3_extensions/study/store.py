"""A study's folder: `study.json` names the runs, and `runs/KEY.json` holds each one's result."""

import json
from pathlib import Path
from typing import Any

from gbwm_gym.files import PathLike, check_writable, write_text

FORMAT_VERSION = 1
INDEX = "study.json"


class Store:
    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)

    def prepare(self) -> None:
        """Make the folder, or take over one that holds a study or nothing."""
        runs = self.folder / "runs"
        marker = runs / "README.txt"
        if self.folder.exists() and not marker.exists() and not (self.folder / INDEX).exists():
            if any(path != runs or any(runs.iterdir()) for path in self.folder.iterdir()):
                raise ValueError(f"{self.folder} holds other files than a study's; name a new folder")
        elif (self.folder / INDEX).exists() and self.read(INDEX) is None:
            raise ValueError(f"{self.folder / INDEX} is not a study's, or is damaged; move it away")
        runs.mkdir(parents=True, exist_ok=True)
        marker.write_text("Each file is one finished run. Delete one to have it run again.\n")
        check_writable(self.folder / INDEX)

    def result(self, key: str) -> dict[str, Any] | None:
        """A finished run's result. One that is missing, damaged or failed is still to be run."""
        content = self.read(f"runs/{key}.json")
        return content if content and "views" in content else None

    def read(self, name: str) -> dict[str, Any] | None:
        try:
            content = json.loads((self.folder / name).read_bytes())
            newer = content["format_version"] > FORMAT_VERSION
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None
        if newer:
            raise ValueError(f"{self.folder / name} has a newer format; upgrade gbwm-gym to open it")
        return content

    def write(self, name: str, content: dict[str, Any]) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION} | content)
        strict = json.loads(text, parse_constant=lambda _: None)  # NaN is not JSON
        write_text(self.folder / name, json.dumps(strict) + "\n")

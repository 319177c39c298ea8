"""Finished runs on disk, one small JSON file each."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Results:
    """The scores of runs, found by the description of the run."""

    directory: Path

    def get_path(self, run):
        digest = hashlib.sha256(json.dumps(run, sort_keys=True).encode()).hexdigest()
        return self.directory / "runs" / f"{digest[:20]}.json"

    def __contains__(self, run):
        return self.get_path(run).exists()

    def __getitem__(self, run):
        return json.loads(self.get_path(run).read_text())["scores"]

    def __setitem__(self, run, scores):
        """Write under another name first, so that a result is either complete or absent."""
        path = self.get_path(run)
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_suffix(f".{os.getpid()}.part")
        try:
            with temporary_path.open("w") as file:
                json.dump({"run": run, "scores": scores}, file, indent=1)
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)

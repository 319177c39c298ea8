"""Download a zip archive once, and verify it at each use."""

import hashlib
import zlib
from http.client import HTTPException
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import NamedTuple
from urllib.error import URLError
from urllib.request import urlopen
from zipfile import BadZipFile, ZipFile

from sklearn.datasets import get_data_home
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_fixed

type DataHome = str | PathLike[str] | None

# Applies to the connection and to each read, so a slow transfer does not time out.
_TIMEOUT_SECONDS = 30


class Archive(NamedTuple):
    """A remote zip file. `sha256` is that of `member`, if one is named, or of the whole file."""

    url: str
    sha256: str
    member: str | None = None

    def fetch_zip(
        self, data_home: DataHome, download_if_missing: bool, n_retries: int, delay: float
    ) -> ZipFile:
        """Return the verified archive, in memory."""
        path = Path(get_data_home(data_home), "sktemporalnoise", self.url.rpartition("/")[2])
        if path.exists() and self._matches_checksum(content := path.read_bytes()):
            return ZipFile(BytesIO(content))
        if not download_if_missing:
            raise OSError(
                f"{path} is missing or corrupt, and download_if_missing=False. Save {self.url} "
                "at that path, or allow the download."
            )
        path.parent.mkdir(exist_ok=True)
        # scikit-learn's fetch_file has no timeout and does not retry a dropped connection. pooch
        # has a fixed delay, and cannot verify a member. Both write files with mode 0600.
        content = Retrying(
            retry=retry_if_exception_type(OSError),
            stop=stop_after_attempt(1 + n_retries),
            wait=wait_fixed(delay),
            reraise=True,
        )(self._download_content)
        path.write_bytes(content)  # An interrupted write fails the checksum at the next call.
        return ZipFile(BytesIO(content))

    def _download_content(self) -> bytes:
        try:
            with urlopen(self.url, timeout=_TIMEOUT_SECONDS) as response:
                content: bytes = response.read()
        except (OSError, HTTPException) as error:
            raise URLError(f"The download of {self.url} failed: {error}") from error
        if not self._matches_checksum(content):
            raise OSError(
                f"The download of {self.url} does not have the SHA256 checksum {self.sha256}. It "
                "was corrupted in transfer, or has changed upstream."
            )
        return content

    def _matches_checksum(self, content: bytes) -> bool:
        try:
            if self.member is not None:
                content = ZipFile(BytesIO(content)).read(self.member)
        except BadZipFile, KeyError, EOFError, zlib.error:
            return False
        return hashlib.sha256(content).hexdigest() == self.sha256

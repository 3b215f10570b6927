"""The strategy file: a zip of `strategy.json` and NumPy arrays, sealed by a checksum."""

import hashlib
import io
import json
import zipfile
import zlib
from typing import Any

import numpy as np

from gbwm_gym.arrays import Array
from gbwm_gym.files import PathLike, atomic_path
from gbwm_gym.sizes import MAX_UNPACKED_STRATEGY_BYTES, check_size
from gbwm_gym.stored import decode, encode

FORMAT_VERSION = 1
_HEADER = "strategy.json"
_SEAL_LENGTH = 64  # the zip's comment, which ends the file: the SHA-256 of all before it, in hex
_DAMAGE = (zipfile.BadZipFile, zlib.error, json.JSONDecodeError, LookupError, TypeError, EOFError)


def write_archive(path: PathLike, strategy: Any) -> None:
    arrays: list[Array] = []
    content = encode(strategy, arrays)
    header = {"format_version": FORMAT_VERSION, "n_arrays": len(arrays), "strategy": content}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.comment = bytes(_SEAL_LENGTH)
        with archive.open(_HEADER, "w") as member:
            member.write(json.dumps(header, indent=1).encode())
        for position, array in enumerate(arrays):
            with archive.open(f"{position}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)
    body = packed.getvalue()[:-_SEAL_LENGTH]
    with atomic_path(path) as scratch:
        scratch.write_bytes(body + hashlib.sha256(body).hexdigest().encode())


def read_archive(path: PathLike, forecaster: Any = None) -> Any:
    import gbwm_gym.forecasts  # noqa: F401  (registers the kinds of forecaster)

    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
                check_size("bytes when unpacked", unpacked, MAX_UNPACKED_STRATEGY_BYTES)
                header = json.loads(archive.read(_HEADER))
                if header["format_version"] > FORMAT_VERSION:
                    raise ValueError(
                        f"its format version, {header['format_version']}, is newer than "
                        f"{FORMAT_VERSION}; upgrade gbwm-gym to open it"
                    )
                file.seek(0)
                if hashlib.sha256(file.read()[:-_SEAL_LENGTH]).hexdigest().encode() != archive.comment:
                    raise ValueError("it was altered or damaged after it was saved: its checksum differs")
                members = (io.BytesIO(archive.read(f"{i}.npy")) for i in range(header["n_arrays"]))
                arrays = [np.load(member, allow_pickle=False) for member in members]
            return decode(header["strategy"], arrays, forecaster)
        except (*_DAMAGE, OSError, RuntimeError, UnicodeDecodeError) as error:
            raise ValueError(f"{path} is not a strategy file, or it is truncated or damaged") from error
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error

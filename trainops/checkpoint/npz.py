"""NumPy's .npz archives. ZIP has a CRC-32 for each member; the step and the notes are members too."""

import functools
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import IO, BinaryIO

import numpy as np
from numpy.lib import format as npy

from trainops.base import dtypes
from trainops.base.dtypes import Array, DType
from trainops.base.files import require_file
from trainops.base.keys import RUN_STATE
from trainops.base.memory import require_memory
from trainops.checkpoint.base import Checkpoint, DamagedCheckpoint, TensorType, bytes_of, split_into_blocks
from trainops.checkpoint.contents import Contents
from trainops.errors import TrainopsError

_STEP = RUN_STATE + "_step"
_OWN_COMMENT = b"trainops"

_KINDS = {"S": "text", "U": "text", "O": "Python objects", "V": "records"}

_DAMAGE = (OSError, EOFError, LookupError, RuntimeError, SyntaxError, TypeError, ValueError)


class NpzCheckpoint(Checkpoint):
    format = "npz"

    def _open(self, resources: ExitStack) -> None:
        require_file(self.path)
        self._note_keys: list[str] = []
        with self._reporting_damage():
            self._archive = resources.enter_context(zipfile.ZipFile(self.path))
            self._members = {
                member.filename.removesuffix(".npy"): member for member in self._archive.infolist()
            }
            for key, member in sorted(self._members.items()):
                with self._archive.open(member) as stream:
                    if member.filename.endswith(".npy"):
                        shape, _, dtype = _read_header(stream)
                        self._list(key, shape, dtype)
                    elif not member.is_dir():
                        self.others[key] = "file"
        if self.entries.get(_STEP) == TensorType((), dtypes.INT64):
            self.step = max(0, int(self.read(_STEP)))
            del self.entries[_STEP]
        self.checksummed = self.entries.keys()
        is_marked = all(member.comment == _OWN_COMMENT for member in self._members.values())
        self.is_own = is_marked or bool(self.step or self._note_keys)

    def _list(self, key: str, shape: tuple[int, ...], dtype: DType) -> None:
        if dtype.name in dtypes.NAMES:
            self.entries[key] = TensorType(shape, np.dtype(dtype.name))
        elif key.startswith(RUN_STATE) and shape == () and dtype.kind == "S":
            self._note_keys.append(key)
        else:
            self.others[key] = _KINDS.get(dtype.kind, "unsupported type")

    @functools.cached_property
    def notes(self) -> Mapping[str, str]:
        return {key.removeprefix(RUN_STATE): self._read_note(key) for key in self._note_keys}

    def _read_note(self, key: str) -> str:
        require_memory(self._members[key].file_size, f"{self.path}: '{key}'")
        with self._reporting_damage(), self._archive.open(self._members[key]) as stream:
            _read_header(stream)
            return stream.read().removesuffix(b"\0").decode(errors="surrogatepass")

    def _read_into(self, key: str, out: Array) -> None:
        with self._reporting_damage(), self._archive.open(self._members[key]) as stream:
            shape, fortran_order, dtype = _read_header(stream)
            stored = np.empty(shape[::-1], out.dtype) if fortran_order else out
            for block in split_into_blocks(stored):
                block[:] = np.frombuffer(stream.read(block.nbytes), dtype, block.size)
            if stream.read(1):  # Reaching the end is also what makes zipfile compare the CRC.
                raise ValueError(f"'{key}' is longer than its header says")
            if fortran_order:
                out[...] = stored.T

    def stored_bytes(self, key: str) -> bytes | None:
        require_memory(self._members[key].file_size, f"{self.path}: '{key}'")
        with self._reporting_damage():
            return self._archive.read(self._members[key])

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except TrainopsError:
            raise
        except (*_DAMAGE, tokenize.TokenError, zipfile.BadZipFile, zlib.error) as error:
            raise DamagedCheckpoint(f"{self.path}: damaged, or not an .npz file: {error}") from None


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, DType]:
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    return read(stream)


def write(file: BinaryIO, contents: Contents) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        # First, so that damage which cuts the list of members short cannot hide the step alone.
        if contents.step:
            _write_member(archive, _STEP, np.array(contents.step, np.int64))
        for name, text in contents.all_notes().items():
            _write_member(archive, RUN_STATE + name, np.array(text.encode(errors="surrogatepass") + b"\0"))
        for key in sorted(contents.entries):
            _write_member(archive, key, contents.tensor(key))


def _write_member(archive: zipfile.ZipFile, key: str, array: Array) -> None:
    member = zipfile.ZipInfo(f"{key}.npy")
    member.comment = _OWN_COMMENT
    with archive.open(member, "w", force_zip64=True) as stream:
        npy.write_array_header_1_0(stream, npy.header_data_from_array_1_0(array))
        stream.write(bytes_of(array))

"""The two layouts of `torch.save`: a ZIP archive, and before PyTorch 1.6 pickles and bytes in a row."""

import io
import mmap
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from trainops.checkpoint.archives import open_archive, read_member
from trainops.checkpoint.pytorch.unpickling import key_text, unpickle
from trainops.checkpoint.pytorch.values import BUILDERS, Storage, storage_of
from trainops.errors import InputError

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C


class Container(NamedTuple):
    """`open` gives a stream at the start of a storage's bytes."""

    root: Any
    open: Callable[[Storage], IO[bytes]]
    big_endian: bool
    has_checksums: bool


def open_container(path: Path, resources: ExitStack) -> Container:
    file = resources.enter_context(path.open("rb"))
    if file.read(2) == b"PK":
        return _archive(path, resources.enter_context(open_archive(path)))
    return _legacy(file)


def _archive(path: Path, archive: zipfile.ZipFile) -> Container:
    names = set(archive.namelist())
    pickle = min((name for name in names if name.endswith("/data.pkl")), key=len, default=None)
    if pickle is None:
        raise ValueError("the archive holds no data.pkl")
    folder = pickle.removesuffix("data.pkl")
    if f"{folder}constants.pkl" in names:
        raise InputError(f"{path} is a TorchScript program. Save its state_dict(), or export it to ONNX.")
    # `torch.serialization.set_crc32_options(False)` leaves zeros, and `zipfile` checks any CRC that it has.
    if not (has_checksums := archive.getinfo(pickle).CRC != 0):
        for member in archive.infolist():
            del member.CRC

    def described(record: Any) -> Storage:
        storage = storage_of(record)
        if archive.getinfo(f"{folder}data/{storage.key}").file_size != storage.nbytes:
            raise ValueError(f"the storage '{storage.key}' is not of its stated size")
        return storage

    root = unpickle(io.BytesIO(read_member(archive, pickle)), BUILDERS, described)
    big_endian = f"{folder}byteorder" in names and read_member(archive, f"{folder}byteorder") == b"big"
    return Container(
        root, lambda storage: archive.open(f"{folder}data/{storage.key}"), big_endian, has_checksums
    )


def _legacy(file: IO[bytes]) -> Container:
    sizes: dict[str, int] = {}

    def described(record: Any) -> Storage:
        storage = storage_of(record)
        if sizes.setdefault(storage.key, storage.nbytes) != storage.nbytes:
            raise ValueError(f"the storage '{storage.key}' has two sizes")
        return storage

    # Unlike a file, a map does not allocate a length that the pickle only claims.
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        pickles = (unpickle(cast(IO[bytes], mapped), BUILDERS, described) for _ in range(5))
        if next(pickles) != _LEGACY_MAGIC:
            raise ValueError("it is a pickle that torch.save did not write")
        _protocol, _system, root, keys = pickles
        end, starts = mapped.tell(), {}
        for key in map(key_text, keys):
            starts[key] = end + 8  # After the number of elements.
            end = starts[key] + sizes[key]
        if end > len(mapped) or starts.keys() != sizes.keys():
            raise ValueError("it is cut short")

    def open_storage(storage: Storage) -> IO[bytes]:
        stream = open(file.fileno(), "rb", closefd=False)  # noqa: SIM115
        stream.seek(starts[storage.key])
        return stream

    return Container(root, open_storage, big_endian=False, has_checksums=False)

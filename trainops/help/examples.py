"""The example specs that come with trainops, and copying one to work on."""

import os
from pathlib import Path

from trainops.base.files import atomic_write, probe_writable
from trainops.errors import InputError, did_you_mean
from trainops.spec import load_spec

# A wheel holds configs/ inside the package, and a checkout beside it.
_PACKAGE = Path(__file__).parents[1]
_FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def list_examples() -> dict[str, str]:
    """Each example's name, and a line on what it shows."""
    specs = sorted(_FOLDER.glob("*.yaml"))
    return {spec.stem: spec.read_text("utf-8").partition("\n")[0].removeprefix("# ") for spec in specs}


def copy_example(name: str, folder: str | os.PathLike[str] = ".") -> list[Path]:
    """Copy an example's spec and data into `folder`, and return their paths, the spec's first.

    If one of them is there already with other contents, nothing is copied.
    """
    name, names = name.removesuffix(".yaml"), list_examples()
    if name not in names:
        hint = did_you_mean(name, names) or f" (there are: {', '.join(names)})"
        raise InputError(f"there is no example '{name}'{hint}")
    contents = {Path(folder, file.name): file.read_bytes() for file in _files_of(_FOLDER / f"{name}.yaml")}
    try:
        present = {path for path in contents if os.path.lexists(path)}
        for path, content in contents.items():
            if path in present and not (path.is_file() and path.read_bytes() == content):
                raise InputError(f"{path} exists, and is not the example's; move it, or name another folder")
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot copy the example to {folder}: {error.strerror}") from None
    for path in contents.keys() - present:
        probe_writable(path)
        with atomic_write(path) as file:
            file.write(contents[path])
    return list(contents)


def _files_of(path: Path) -> list[Path]:
    spec = load_spec(path)
    feeds = [*spec.feeds.values(), *(spec.validation.feeds.values() if spec.validation else ())]
    return [path, *spec.included, *dict.fromkeys(file for feed in feeds for file in feed.files)]

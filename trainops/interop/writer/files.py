"""The two files that an import writes."""

import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from trainops.base.arguments import refuse_overwrite
from trainops.base.files import atomic_write, probe_writable
from trainops.checkpoint import probe_checkpoint
from trainops.checkpoint.contents import Contents
from trainops.checkpoint.saving import write_contents
from trainops.errors import InputError
from trainops.interop.writer.document import spec_text
from trainops.interop.writer.draft import Draft
from trainops.records.sinks import set_aside
from trainops.spec import load_spec

_ORIGIN = "Imported from"


@dataclass(frozen=True)
class Request:
    """What the user asked for. The files may be None, so that an importer can first list what to choose."""

    source: Path
    spec: Path | None
    save: Path | None
    targets: Sequence[str] = ()
    fetch: Sequence[str] = ()
    cut: Sequence[str] = ()

    def destinations(self, inputs: Iterable[tuple[str, Path]]) -> tuple[Path, Path]:
        """The spec and the checkpoint, which may not land on the `inputs`, each named by a few words."""
        if self.spec is None or self.save is None:
            raise InputError("name the two files to write with --spec and --save")
        taken = list(inputs)
        refuse_overwrite("--spec", self.spec, taken)
        refuse_overwrite("--save", self.save, [*taken, ("the file of --spec", self.spec)])
        probe_writable(self.spec)
        if self.spec.suffix.lower() not in (".yaml", ".yml") and _is_not_imported(self.spec):
            raise InputError(f"--spec {self.spec} would overwrite a file that no import wrote")
        return self.spec, self.save


@dataclass(frozen=True)
class Imported:
    """What the spec holds. `variables` and `feeds` map its names to the model's; `command` runs it."""

    variables: dict[str, str]
    feeds: dict[str, str]
    ops: list[str]
    outputs: list[str]
    command: str


def write_import(
    request: Request, draft: Draft, contents: Contents, inputs: Iterable[tuple[str, Path]] = ()
) -> Imported:
    """Write the spec and the checkpoint, or neither."""
    spec, save = request.destinations([("the model", request.source), *inputs])
    probe_checkpoint(save, contents.entries, contents.carry)
    flags = [("--target", request.targets), ("--fetch", request.fetch), ("--cut", request.cut)]
    options = shlex.join(word for flag, values in flags for value in values for word in (flag, value))
    command = _run_command(draft, spec, save)
    origin = f"{_ORIGIN} {request.source}" + (f" with {options}" if options else "")
    # The spec replaces its file only once the checkpoint has.
    with atomic_write(spec) as file:
        file.write(spec_text(draft, [origin, "To run a step:", f"  {command}"]).encode())
        file.flush()
        _check_loads(request.source, file.name)
        write_contents(save, contents)
        if _is_not_imported(spec):
            set_aside(spec, "was not written by an import")
    return Imported(
        {name: variable.key for name, variable in draft.variables.items()},
        {name: feed.origin for name, feed in draft.feeds.items()},
        list(draft.ops),
        list(draft.outputs),
        command,
    )


def _is_not_imported(spec: Path) -> bool:
    mark = f"# {_ORIGIN}".encode()
    with suppress(OSError), spec.open("rb") as file:
        return file.read(len(mark)) not in (b"", mark)
    return False


def _run_command(draft: Draft, spec: Path, save: Path) -> str:
    words = ["trainops", "run-n", str(spec), "--restore", str(save)]
    for name, feed in draft.feeds.items():
        if feed.value is None:
            is_flag = feed.dtype == "bool" and not feed.shape
            value = "true" if is_flag else "VALUE" if feed.shape == [] else "@FILE"
            words += ["--feed", f"{name}={value}"]
    return shlex.join([*words, *(word for name in draft.watched for word in ("--fetch", name))])


def _check_loads(source: Path, written: str) -> None:
    try:
        load_spec(written)
    except InputError as error:
        cause = str(error).replace(f"{written}:", "line ")
        raise InputError(f"{source} does not give a valid spec: {cause}") from None

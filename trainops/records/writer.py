"""What every records writer promises."""

from abc import ABC, abstractmethod
from typing import Self

from trainops.errors import RunError, log
from trainops.records.model import Block


class Writer(ABC):
    """Streams blocks of records somewhere. As a context manager, it closes however the run ends."""

    stream: int | None = None
    """The file descriptor, if the records go to a reader that could stall."""

    @abstractmethod
    def write(self, block: Block) -> None:
        """Add records. The block's arrays are the caller's again on return."""

    @abstractmethod
    def sync(self) -> None:
        """Make all records so far durable. Raises if any was lost, as a checkpoint would hide the gap."""

    def loss(self) -> RunError | None:
        """The error to end the run with, once it has saved, if another program has taken the file away."""
        return None

    @abstractmethod
    def close(self) -> None:
        """Finish the file with the records so far. Closing again does nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, failure: BaseException | None, _traceback: object) -> None:
        try:
            self.close()
        except RunError as error:
            if failure is None:
                raise
            log.warning("%s", error)  # The failure that ended the run matters more.

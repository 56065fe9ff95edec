"""What `torch.save` writes: a pickle that describes tensors, and the storages that they view."""

from trainops.checkpoint.pytorch.reader import TorchCheckpoint

__all__ = ["TorchCheckpoint"]

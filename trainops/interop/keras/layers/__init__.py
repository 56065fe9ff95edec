"""The translator of each kind of layer."""

from trainops.interop.keras.layers import (
    attention,
    augmentation,
    categories,
    core,
    merges,
    norms,
    recurrent,
    spatial,
)

__all__ = ["attention", "augmentation", "categories", "core", "merges", "norms", "recurrent", "spatial"]

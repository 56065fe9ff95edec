"""The translator of each kind of layer."""

from trainops.interop.keras.layers import attention, core, merges, norms, recurrent, spatial

__all__ = ["attention", "core", "merges", "norms", "recurrent", "spatial"]

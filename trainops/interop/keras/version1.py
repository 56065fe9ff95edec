"""Keras 1's layers, in the words of later versions."""

from typing import Any

_KINDS = {
    "Convolution1D": "Conv1D",
    "Convolution2D": "Conv2D",
    "Convolution3D": "Conv3D",
    "AtrousConvolution1D": "Conv1D",
    "AtrousConvolution2D": "Conv2D",
    "SeparableConvolution2D": "SeparableConv2D",
    "TimeDistributedDense": "Dense",
}
_MERGES = {
    "sum": "Add",
    "mul": "Multiply",
    "ave": "Average",
    "max": "Maximum",
    "concat": "Concatenate",
    "dot": "Dot",
    "cos": "Dot",
}
_SETTINGS = {
    "nb_filter": "filters",
    "filter_length": "kernel_size",
    "border_mode": "padding",
    "subsample": "strides",
    "subsample_length": "strides",
    "stride": "strides",
    "atrous_rate": "dilation_rate",
    "pool_length": "pool_size",
    "length": "size",
    "bias": "use_bias",
    "p": "rate",
    "sigma": "stddev",
    "inner_activation": "recurrent_activation",
    "dropout_W": "dropout",
    "dropout_U": "recurrent_dropout",
    "W_regularizer": "kernel_regularizer",
    "U_regularizer": "recurrent_regularizer",
    "b_regularizer": "bias_regularizer",
    "W_constraint": "kernel_constraint",
    "b_constraint": "bias_constraint",
}
_KERNEL_AXES = ("nb_row", "nb_col", "kernel_dim1", "kernel_dim2", "kernel_dim3")
_UNUSED = ("init", "inner_init", "forget_bias_init", "consume_less")

# A recurrent layer had a kernel, a recurrent kernel and a bias for each gate. These are their
# positions, in the order in which later versions join them.
GATES = {"LSTM": (0, 2, 1, 3), "GRU": (0, 1, 2)}


def upgraded(kind: str, old: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    kind = _KINDS.get(kind, kind)
    config = {_SETTINGS.get(name, name): value for name, value in old.items() if name not in _UNUSED}
    if size := [config.pop(name) for name in _KERNEL_AXES if name in config]:
        config["kernel_size"] = size
    if order := config.pop("dim_ordering", None):
        config["data_format"] = "channels_first" if order == "th" else "channels_last"
    if kind == "Embedding":
        config = {name.replace("kernel_", "embeddings_"): value for name, value in config.items()}
    elif "output_dim" in config:
        config["units"] = config.pop("output_dim")
    if (
        kind == "Merge"
        and isinstance(mode := config["mode"], str)
        and mode in _MERGES
        and "layers" not in config
    ):
        axes = {"axis": config["concat_axis"], "axes": config["dot_axes"], "normalize": mode == "cos"}
        wanted = {"Concatenate": ["axis"], "Dot": ["axes", "normalize"]}.get(_MERGES[mode], [])
        return _MERGES[mode], {"name": config["name"]} | {name: axes[name] for name in wanted}
    return kind, config


def as_object(item: dict[str, Any]) -> dict[str, Any]:
    """A regularizer or a constraint, which had its class's name among its settings."""
    if "class_name" in item:
        return item
    config = {"max_value" if name == "m" else name: value for name, value in item.items()}
    return {"class_name": "L1L2" if "Regularizer" in item["name"] else item["name"], "config": config}

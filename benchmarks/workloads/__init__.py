"""The workloads. Peers are imported inside their contenders, so each process loads only its own."""

from benchmarks.workloads import (
    adam,
    checkpoint,
    deep,
    ftrl,
    networks,
    pretrained,
    process,
    proximal,
    scoring,
)

WORKLOADS = {
    "resnet": deep.workload(deep.RESNET),
    "lstm": deep.workload(deep.LSTM),
    "transformer": deep.workload(deep.TRANSFORMER),
    "minilm": pretrained.TUNE_MINILM,
    "infer-minilm": pretrained.INFER_MINILM,
    "infer-resnet": pretrained.INFER_RESNET,
    "conv": networks.CONV,
    "large-mlp": networks.LARGE,
    "small-mlp": networks.SMALL,
    "process": process.WORKLOAD,
    "adam": adam.WORKLOAD,
    "proximal": proximal.WORKLOAD,
    "ftrl": ftrl.WORKLOAD,
    "checkpoint": checkpoint.WORKLOAD,
    "score-row": scoring.ONE_ROW,
    "score-million": scoring.MILLION_ROWS,
}

"""The workloads. Peers are imported inside their contenders, so each process loads only its own."""

from benchmarks.workloads import adam, checkpoint, ftrl, networks, process, proximal, scoring

WORKLOADS = {
    "process": process.WORKLOAD,
    "small-mlp": networks.workload(networks.SMALL_MLP),
    "large-mlp": networks.workload(networks.LARGE_MLP),
    "adam": adam.WORKLOAD,
    "proximal": proximal.WORKLOAD,
    "ftrl": ftrl.WORKLOAD,
    "conv": networks.workload(networks.CONV_NET),
    "checkpoint": checkpoint.WORKLOAD,
    "score-row": scoring.ONE_ROW,
    "score-million": scoring.MILLION_ROWS,
}

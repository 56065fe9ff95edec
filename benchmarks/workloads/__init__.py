"""The workloads. Peers are imported inside their contenders, so each process loads only its own."""

from benchmarks.workloads import adam, checkpoint, ftrl, networks, process, proximal

WORKLOADS = {
    "process": process.WORKLOAD,
    "small-mlp": networks.workload(networks.SMALL_MLP),
    "large-mlp": networks.workload(networks.LARGE_MLP),
    "adam": adam.WORKLOAD,
    "proximal": proximal.WORKLOAD,
    "ftrl": ftrl.WORKLOAD,
    "conv": networks.workload(networks.CONV_NET),
    "checkpoint": checkpoint.WORKLOAD,
}

"""The names that the checkpoint format reserves. docs/checkpoints.md defines them."""

FORMAT = 1
FORMAT_ATTRIBUTE = "trainops_format"
STEP_ATTRIBUTE = "step"
ROOT_ATTRIBUTES = (FORMAT_ATTRIBUTE, STEP_ATTRIBUTE)
CHECKSUM_ATTRIBUTE = "trainops_xxh3"

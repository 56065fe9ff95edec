"""How ResNet-20's layers are joined, for any framework, under the keys of configs/resnet20.yaml."""

from collections.abc import Callable
from typing import Any


def resnet(x: Any, normed: Callable[[Any, str, int], Any], relu: Callable[[Any], Any]) -> Any:
    """`normed` is a convolution and a batch norm, given their name and stride."""
    h = relu(normed(x, "stem", 1))
    for stage in "fine", "middle", "coarse":
        for block in "opening", "rest/0", "rest/1":
            name, stride = f"{stage}/{block}", 2 if block == "opening" and stage != "fine" else 1
            second = normed(relu(normed(h, f"{name}/first", stride)), f"{name}/second", 1)
            h = relu(second + (h if stride == 1 else normed(h, f"{name}/shortcut", stride)))
    return h

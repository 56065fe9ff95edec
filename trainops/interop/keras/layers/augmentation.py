"""The layers that change images at random while training."""

from trainops.interop.keras.layers.spatial import channels_last
from trainops.interop.keras.settings import Unsupported
from trainops.interop.keras.translation import Call, Value, translates

_OTHERS = [f"Random{x}" for x in ("Shear", "Hue", "Saturation", "Sharpness", "ColorJitter", "Erasing")]
_OTHERS.append("RandAugment")


def _ends(call: Call, setting: str) -> list[float] | None:
    """A single number stands for as much in either direction."""
    factor = call.config.get(setting)
    return factor if factor is None or isinstance(factor, list) else [-factor, factor]


@translates("RandomRotation", "RandomZoom", "RandomTranslation")
@channels_last
def random_warp(call: Call, x: str) -> str:
    call.config.choice("fill_mode", "reflect", "constant", "wrap", "nearest")
    call.config.choice("interpolation", "bilinear", "nearest")
    ranges = {name: _ends(call, name) for name in ("factor", "height_factor", "width_factor")}
    return call.apply(f"keras.{call.layer.kind}", x, **ranges)


@translates("RandomBrightness")
@channels_last
def random_brightness(call: Call, x: str) -> str:
    return call.apply("keras.RandomBrightness", x, factor=_ends(call, "factor"))


@translates("RandomContrast")
@channels_last
def random_contrast(call: Call, x: str) -> str:
    """Its factors are how far the contrast may fall and rise. Keras 2 draws one for the whole batch."""
    factor = call.config["factor"]
    fall, rise = factor if isinstance(factor, list) else (factor, factor)
    return call.apply("keras.RandomContrast", x, factor=[1 - fall, 1 + rise], by_image=call.version.since(3))


@translates("RandomFlip")
@channels_last
def random_flip(call: Call, x: str) -> str:
    mode = call.config.choice("mode", "horizontal_and_vertical", "horizontal", "vertical")
    for axis, direction in ((2, "horizontal"), (1, "vertical")):
        x = call.apply("keras.RandomFlip", x, axis=axis) if direction in mode else x
    return x


@translates(*_OTHERS)
def augmentation(call: Call) -> Value:
    """It changes nothing in a prediction."""
    if call.scope.training:
        raise Unsupported("it changes images at random")
    for name in call.layer.config:
        call.config.get(name)
    problem = f"the layer '{call.layer.key}' ({call.layer.kind}): it changes images at random while training"
    call.translation.training_problems[call.name] = problem
    return call.x

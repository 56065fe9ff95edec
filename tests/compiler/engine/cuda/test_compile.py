"""NVIDIA's own compilers on the generated source. Neither needs a GPU."""

import itertools
import re
import shutil
import subprocess

import pytest

import trainops
from tests.compiler.engine.cuda.cases import CONFIGS, EXACT, sparse_text
from tests.compiler.engine.cuda.operations import REAL_TYPES, every_operation
from trainops.compiler.engine.cuda.device import OPTIONS, compiled
from trainops.compiler.engine.cuda.kernel import Launch, module_source
from trainops.compiler.engine.cuda.translation import Translation
from trainops.compiler.ticks import tick_type
from trainops.session.session import Session

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


def _translation(spec):
    stepper = Session(trainops.load_spec(spec), None).stepper
    return Translation(stepper.executable.plans[:1], tick_type())


def _source(translations):
    commands = (command for each in translations for command in itertools.chain(*each.instructions()))
    return module_source(command.code for command in commands if isinstance(command, Launch))


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    specs = [*EXACT.values(), sparse_text(tmp_path_factory.mktemp("data")), CONFIGS / "digits_conv.yaml"]
    operations = Translation([every_operation(name)[0] for name in REAL_TYPES], tick_type())
    return _source([*map(_translation, specs), operations])


def _nvcc(source, folder, *flags):
    (folder / "kernels.cu").write_text(source)
    command = ["nvcc", *flags, "-arch=sm_80", *OPTIONS, "kernels.cu", "-o", "out"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return (folder / "out").read_bytes()


@needs_nvcc
def test_nvcc_compiles_every_kernel(everything, tmp_path):
    source, names = everything
    binary = _nvcc(source, tmp_path, "-cubin", "--Ofast-compile=max")
    assert all(f".text.{name}\0".encode() in binary for name in names.values())


@needs_nvcc
def test_an_update_is_neither_contracted_nor_approximated_nor_flushed(tmp_path):
    source, _ = _source([_translation(EXACT["repeated rows"]), _translation(EXACT["half types"])])
    found = set(re.findall(r"\b[a-z.]+\.f32\b", _nvcc(source, tmp_path, "-ptx").decode()))
    # The assembler fuses a product with a sum only if they do not state their rounding.
    assert {"add.rn.f32", "mul.rn.f32", "div.rn.f32", "sqrt.rn.f32"} <= found
    assert not [x for x in found if re.search(r"fma|mad|ftz|approx|^(add|sub|mul)\.f32", x)]


def test_nvrtc_compiles_every_kernel(request):
    nvrtc = pytest.importorskip("cupy").cuda.nvrtc
    source, names = request.getfixturevalue("everything")
    binary = compiled(nvrtc, source, "90")
    assert all(f".text.{name}\0".encode() in binary for name in names.values())
    with pytest.raises(trainops.InputError, match=r"(?s)cannot compile for this GPU.*arch"):
        compiled(nvrtc, source, "35")

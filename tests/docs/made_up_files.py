"""Small files under the names that the docs use. A page gets those that its samples name."""

import re
import shutil
import wave

import numpy as np
import onnx
from decoder_models import builder_model
from pages import ROOT
from PIL import Image

import nnplay_ctypes
from harness import parse, rand, save


def classifier(name="x"):
    text = f"""g (float[1,3,224,224] {name}) => (float[1,10] y) {{
        c = Conv<strides=[8,8]>({name}, w)  r = Relu(c)  p = GlobalAveragePool(r)
        f = Flatten(p)  y = MatMul(f, v) }}"""
    return parse(text, w=rand(8, 3, 3, 3), v=rand(8, 10))


def voice_detector():
    text = """g (float[1,n] input, float[2,1,128] state, int64 sr)
        => (float[1,1] output, float[2,1,128] stateN) {
        level = ReduceMax(input)  output = Sigmoid(level)  stateN = Add(state, level) }"""
    return parse(text)


def causal_convolution():
    text = "g (float[1,1,time] x) => (float[1,1,time] y) { y = Conv<pads=[2,0]>(x, w) }"
    return parse(text, w=rand(1, 1, 3))


def xor():
    text = """g (float[n,2] x) => (float[n,1] y) {
        s = Gemm(x, w, b)  h = Relu(s)  y = MatMul(h, v) }"""
    return parse(text, w=[[1.0, 1.0], [1.0, 1.0]], b=[0.0, -1.0], v=[[1.0], [-2.0]])


def offset():
    """Standardises tiny sums about their bias, which loses everything unless all is folded."""
    text = """g (float[2,8] x) => (float[2,4] y) {
        p = MatMul(x, w)  far = Add(p, c)  centred = Sub(far, c)
        [restore] back = Mul(centred, scale)  y = Softmax(back) }"""
    return parse(text, w=rand(8, 4) * 3e-9, c=[100.0] * 4, scale=[1e9] * 4)


def _model(make, *arguments):
    return lambda path: onnx.save(make(*arguments), path)


def _converted(make, *flags):
    return lambda path: nnplay_ctypes.convert(save(make()), path, *flags)


def _picture(path):
    Image.fromarray(rand(48, 64, 3, dtype=np.uint8, high=256)).save(path)


def _sound(path):
    with wave.open(str(path), "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes(rand(4000, dtype=np.int16, high=9000).tobytes())


def _tensor(path):
    path.write_bytes(onnx.numpy_helper.from_array(rand(1, 3, 224, 224)).SerializeToString())


# What writes each file. "PAGE/NAME" serves one page, in place of "NAME".
FILES = {
    "model.onnx": _model(classifier),
    "model.nnp": _converted(classifier),
    "x.npy": lambda path: np.save(path, rand(1, 3, 224, 224)),
    "x.pb": _tensor,
    "resnet18.onnx": _model(classifier, "input"),
    "labels.txt": lambda path: path.write_text("".join(f"class {i}\n" for i in range(10))),
    "cat.jpg": _picture,
    "silero_vad.onnx": _model(voice_detector),
    "speech.wav": _sound,
    "tcn.onnx": _model(causal_convolution),
    "xor.onnx": _model(xor),
    "language-models.md/model.onnx": _model(builder_model),
    "offset.onnx": _model(offset),
}


def furnish(folder, page, code):
    """Makes `folder` look enough like a built checkout, with the files that `code` names."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "docs").mkdir()
    (folder / "build").mkdir()
    for name in ("bin", "lib"):
        (folder / "build" / name).symlink_to(nnplay_ctypes.build_folder() / name)
    for name in sorted(set(re.findall(r"[\w-]+\.\w+", code))):
        if write := FILES.get(f"{page.name}/{name}", FILES.get(name)):
            write(folder / name)

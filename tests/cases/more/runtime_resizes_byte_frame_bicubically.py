"""A right answer names the bicubic resize of a uint8 image, which the Resize kernel only does for floats, and gives
the marked line. No public report. Fix: `small = F.interpolate(frame.float(), size=(8, 8), mode="bicubic")`
"""

# expect: torch fails interpolate, resize, upsample_bicubic2d | type mismatch
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import onnxruntime as ort


class Thumbnailer(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv2d(3, 4, 3, padding=1), nn.Conv2d(4, 1, 1)

    def forward(self, frame):
        small = F.interpolate(frame, size=(8, 8), mode="bicubic")  # GUILTY
        x = (small.float() / 255 - 0.5) * 2
        saliency = self.head(self.conv(x).relu())
        saliency = F.interpolate(saliency, size=(12, 12), mode="bicubic")
        return saliency.sigmoid()


def main():
    model, frame = Thumbnailer().eval(), torch.randint(0, 256, (1, 3, 12, 12), dtype=torch.uint8)
    model(frame)
    program = torch.onnx.export(model, (frame,), input_names=["frame"], dynamo=True)
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(program.model_proto.SerializeToString(), options)
    session.run(None, {"frame": frame.numpy()})


if __name__ == "__main__":
    main()

"""Ablate LoRA's rank with your own dataset and decoder, and compile the table with pdflatex."""

import subprocess
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

import geoshift


class Roofs(torch.utils.data.Dataset):
    """Stands in for your data, which would be read from `root`: square roofs on noisy ground."""

    def __init__(self, root, gain, seed):
        generator = torch.Generator().manual_seed(seed)
        blocks = torch.rand(48, 1, 4, 4, generator=generator) < 0.3
        self.masks = F.interpolate(blocks.float(), 32)
        noise = torch.rand(48, 3, 32, 32, generator=generator)
        self.images = gain * (0.7 * noise + 0.3 * self.masks)

    def __len__(self):
        return len(self.masks)

    def __getitem__(self, index):
        return {"image": self.images[index], "mask": self.masks[index, 0].long()}


class SumDecoder(nn.Module):
    """Projects every feature map to `width` channels, and adds them at stride 2."""

    def __init__(self, channels, width):
        super().__init__()
        self.projections = nn.ModuleList(nn.Conv2d(count, width, 1) for count in channels[1:])
        self.output = nn.Sequential(nn.BatchNorm2d(width), nn.ReLU())

    def forward(self, maps):
        maps = maps[1:]  # the first is the image
        pairs = zip(self.projections, maps, strict=True)
        return self.output(sum(F.interpolate(layer(x), maps[0].shape[2:]) for layer, x in pairs))


DOCUMENT = r"""\documentclass[a4paper]{article}
\usepackage{booktabs,graphicx}
\begin{document}\input{table}\end{document}
"""

if __name__ == "__main__":
    records = geoshift.bench(
        task=Path(__file__).with_name("roofs.yaml"),
        methods=["source-only", "dann"],
        grid={"track.lora.rank": [1, 8]},
        split="dev",
    )
    tables = geoshift.tabulate(records)
    print(geoshift.render(tables))
    Path("table.tex").write_text(geoshift.render(tables, "latex"))
    Path("paper.tex").write_text(DOCUMENT)
    subprocess.run(["pdflatex", "-interaction=batchmode", "-halt-on-error", "paper"], check=True)

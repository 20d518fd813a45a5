# The task of lora_ablation.py, which defines the dataset and the decoder.
name: roofs
version: 1
kind: segmentation
setting: closed
classes: [ground, roof]
domains:
  noon: {reader: dataset, dataset: "lora_ablation:Roofs", path: ./roofs, options: {gain: 1.0, seed: 0}}
  dusk: {reader: dataset, dataset: "lora_ablation:Roofs", path: ./roofs, options: {gain: 0.7, seed: 1}}
tracks:
  lora:
    mode: finetune
    backbone: resnet18.a1_in1k
    lora: {rank: 4}
    decoder: lora_ablation:SumDecoder
    stride: 8
    size: 32
    width: 16
    optimizer: {name: adamw, lr: 0.01}
    iterations: 30
    batch: 8
    gradient_clip_val: 5

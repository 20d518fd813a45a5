name: loveda
version: 2
description: Land cover in urban and rural areas of three Chinese cities
kind: segmentation
setting: closed
classes: [background, building, road, water, barren, forest, agriculture]

domains:
  urban: &loveda
    reader: torchgeo
    path: full/loveda
    torchgeo: {name: LoveDA, splits: [train, val], options: {scene: [urban]}}
    count: 1833
    scale: 255
    classes: {background: 1, building: 2, road: 3, water: 4, barren: 5, forest: 6, agriculture: 7}
    ignore: [0]
    splits: {test: [val/*]}  # its own test split has no public labels
    credit: LoveDA (Wang et al., 2021), from Google Earth.
    terms: CC BY-NC-SA 4.0, for academic use. Google Earth's terms also apply.
    get: torchgeo downloads Train.zip and Val.zip from the owners' record on Zenodo.
  rural:
    <<: *loveda
    torchgeo: {name: LoveDA, splits: [train, val], options: {scene: [rural]}}
    count: 2358

tracks:
  finetune:
    mode: finetune
    backbone: resnet50.tv_in1k
    decoder: deeplabv3plus
    stride: 16
    dilated: true
    width: 256
    size: 512
    augment: {dihedral: true, min_area: 0.5}
    optimizer: {name: adamw, lr: 0.0006, weight_decay: 0.01, encoder_lr_factor: 0.1, warm_up: 0.03}
    iterations: 20000
    batch: 4
    translator:
      width: 64
      downsamples: 2
      blocks: 6
      iterations: 20000
      batch: 2
      optimizer: {name: adamw, lr: 0.0002, momentum: 0.5, schedule: linear}
  dinov2:
    mode: finetune
    backbone: vit_base_patch14_dinov2.lvd142m
    decoder: segformer
    width: 256
    size: 448
    augment: {dihedral: true, min_area: 0.5}
    optimizer: {name: adamw, lr: 0.0002, weight_decay: 0.05, encoder_lr_factor: 0.05, warm_up: 0.03}
    iterations: 20000
    batch: 4

name: roads
version: 2
description: Roads in Massachusetts, in DeepGlobe's tropics and in six Chinese cities
kind: segmentation
setting: closed
classes: [background, road]
resolution: 1

domains:
  massachusetts:
    reader: masks
    path: full/massachusetts-roads
    images: "{split}/sat/{id}"
    labels: "{split}/map/{id}"
    count: 1171
    resolution: 1
    nodata: 255  # many scenes are partly blank
    classes: {background: 0, road: [1, 255]}
    splits: {train: [train/*], dev: [valid/*], test: [test/*]}
    credit: Massachusetts Roads (Mnih, 2013), with roads from OpenStreetMap contributors.
    terms: For research with citation. The roads are under the ODbL.
    get: >-
      Download the files that https://www.cs.toronto.edu/~vmnih/data/ lists for the roads, into
      train, valid and test, each with the directories sat and map.
  deepglobe:
    reader: masks
    path: full/deepglobe-roads
    images: train/{id}_sat
    labels: train/{id}_mask
    count: 6226
    resolution: 0.5
    classes: {background: "#000000", road: "#ffffff"}
    others: nearest  # its masks are not pure black and white
    credit: DeepGlobe Road Extraction (Demir et al., 2018), from DigitalGlobe imagery.
    terms: The challenge's terms apply.
    get: >-
      Sign in at https://competitions.codalab.org/competitions/18467, accept the terms, and unpack
      the training set so that this directory holds train.
  chn6-cug:
    reader: masks
    path: full/CHN6-CUG
    images: "{split}/images/{id}_sat"
    labels: "{split}/gt/{id}_mask"
    resolution: 0.5
    classes: {background: "#000000", road: ["#010101", "#ffffff"]}
    splits: {test: [val/*]}
    credit: CHN6-CUG (Zhu et al., 2021), from Google Earth.
    terms: For academic use only.
    get: >-
      Follow the link at https://github.com/CUG-URS/CHN6-CUG-Roads-Dataset, and unpack it so that
      this directory holds train and val.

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

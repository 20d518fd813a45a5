name: spacenet-6
version: 2
description: Buildings of Rotterdam in SAR and in optical images of the same ground
kind: segmentation
setting: closed
classes: [background, building]

# torchgeo's class does not tell where a tile lies, so the files are read directly.
domains:
  optical: &rotterdam
    reader: masks
    path: full/spacenet
    torchgeo: {name: SpaceNet6, splits: [train], options: {image: PS-RGB}}
    images: "**/PS-RGB/*_PS-RGB_{id}"
    labels: "**/geojson_buildings/*_Buildings_{id}"
    count: 3401
    nodata: 0
    # Tiles of different passes overlap, so both domains are split by squares of the ground.
    group: ground
    group_span: 2500
    credit: SpaceNet 6 (Shermeyer et al., 2020), from Capella Space and Maxar imagery.
    terms: CC BY-SA 4.0.
    get: torchgeo downloads 42 GB from SpaceNet's bucket, and needs the aws command for it.
  sar:
    <<: *rotterdam
    torchgeo: {name: SpaceNet6, splits: [train], options: {image: SAR-Intensity}}
    images: "**/SAR-Intensity/*_SAR-Intensity_{id}"
    bands: [hh, hv, vh, vv]
    band_map: {red: hh, green: hv, blue: vv}
    scale: 100  # decibels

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

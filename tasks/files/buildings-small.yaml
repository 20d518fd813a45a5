name: buildings-small
version: 2
description: Buildings around Boston and in Dubai, whose labels also differ in style
access: maintainer-run
kind: segmentation
setting: closed
classes: [background, building]

domains:
  massachusetts:
    reader: masks
    path: massachusetts-buildings
    group: '^[^_]+'
    credit: >-
      Massachusetts Buildings (Mnih, 2013); imagery from the State of Massachusetts, footprints from
      OpenStreetMap contributors.
    terms: For research with citation. The footprints are under the ODbL.
    get: A maintainers' extract of 256 px tiles from 18 scenes, as JPEG. Its labels have omissions.
  dubai:
    reader: masks
    path: dubai-aerial
    images: "*/images/{id}"
    labels: "*/masks/{id}"
    classes: {building: 0, background: [1, 2, 3, 4]}
    ignore: [255]
    group: 'scene\d_part\d'
    # By scene. Scenes 4 and 8 show partly the same ground.
    splits: {train: ["scene[1348]_*"], dev: ["scene[25]_*"], test: ["scene[67]_*"]}
    credit: >-
      Semantic segmentation of aerial imagery (Humans in the Loop with the Mohammed Bin Rashid Space
      Centre), labelled by trainees of the Roia Foundation.
    terms: CC0, according to third parties.
    get: A maintainers' extract of 256 px tiles, as JPEG.

tracks:
  frozen:
    mode: frozen
    backbone: vit_small_patch14_dinov2.lvd142m
    decoder: light
    stride: 11
    width: 32
    size: 88
    tiles: {window: 264, overlap: 0}
    optimizer: {name: adamw, lr: 0.01, weight_decay: 0.1}
    iterations: 300
    batch: 32
  finetune:
    mode: finetune
    backbone: resnet18.tv_in1k
    decoder: segformer
    stride: 16
    width: 48
    size: 64
    tiles: {window: 128, overlap: 0}
    augment: {dihedral: true}
    optimizer: {name: adamw, lr: 0.003, weight_decay: 0.01, encoder_lr_factor: 0.1}
    iterations: 300
    batch: 16
    translator:
      width: 8
      downsamples: 2
      blocks: 2
      iterations: 400
      batch: 4
      optimizer: {name: adamw, lr: 0.01, momentum: 0.5, schedule: linear}

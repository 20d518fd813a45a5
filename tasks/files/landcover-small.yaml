name: landcover-small
version: 2
description: Five land covers in Dubai's coast and desert, and in its suburbs
access: maintainer-run
kind: segmentation
setting: closed
classes: [building, land, road, vegetation, water]

# The grouping of scenes into domains is model-labelled, by appearance. Much of the shift is in
# how often each class occurs.
domains:
  coast-desert: &dubai
    reader: masks
    path: dubai-aerial/coast-desert
    ignore: [255]
    group: 'scene\d_part\d'
    splits: {train: ["scene[25]_*"], dev: ["scene[13]_*"], test: [scene6_*]}
    credit: >-
      Semantic segmentation of aerial imagery (Humans in the Loop with the Mohammed Bin Rashid Space
      Centre), labelled by trainees of the Roia Foundation.
    terms: CC0, according to third parties.
    get: A maintainers' extract of 256 px tiles, as JPEG.
  suburb:
    <<: *dubai
    path: dubai-aerial/suburb
    # Scenes 4 and 8 show partly the same ground, so dev and test are parts of the one other scene.
    splits: {train: ["scene[48]_*"], dev: ["scene7_part[12]_*"], test: ["scene7_part[4578]_*"]}

tracks:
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

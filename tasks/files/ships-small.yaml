name: ships-small
version: 2
description: Ships in optical images and in SAR, at half their size
access: maintainer-run
kind: detection
setting: closed
classes: [ship]
zoom: 0.5

# Neither set has scene ids. Neighbouring numbers often show one place, so they share a split.
domains:
  optical:
    reader: boxes
    format: nwpu
    path: nwpu-vhr10
    labels: ground_truth
    classes: {ship: 2}
    others: ignore
    empty_images: drop
    group: '\d+'
    group_span: 4
    credit: NWPU VHR-10 (Cheng, Han et al., 2014), from Google Earth.
    terms: For research only.
    get: A maintainers' extract with 43 images of ships. `ships` is the open task.
  sar:
    reader: boxes
    format: yolo
    path: ssdd
    group: '\d+'
    group_span: 20
    credit: SSDD (Li, Qu and Shao, 2017; Zhang et al., 2021).
    terms: Its repository is under Apache-2.0. The satellite operators' terms also apply.
    get: A maintainers' extract of every third image. `ships` is the open task.

tracks:
  finetune:
    mode: finetune
    backbone: resnet18.tv_in1k
    decoder: faster-rcnn
    stride: 16
    width: 32
    bottleneck: 128
    size: 96
    tiles: {window: 256}
    detector: {anchors: [[8, 12], [18, 26], [38, 56]], proposals: 24, samples: 24}
    augment: {dihedral: true, min_area: 0.7}
    optimizer: {name: adamw, lr: 0.002, weight_decay: 0.01, encoder_lr_factor: 0.1, warm_up: 0.05}
    iterations: 900
    batch: 8
    translator:
      width: 8
      downsamples: 2
      blocks: 2
      iterations: 400
      batch: 4
      optimizer: {name: adamw, lr: 0.01, momentum: 0.5, schedule: linear}

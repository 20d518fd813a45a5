name: ships
version: 2
description: Ships in the optical images of NWPU VHR-10 and the SAR images of SSDD
kind: detection
setting: closed
classes: [ship]

domains:
  optical:
    # torchgeo's class gives no image's number to group by, so the owners' files are read directly.
    reader: boxes
    format: nwpu
    path: full/vhr10
    torchgeo: {name: VHR10, splits: [positive]}
    images: NWPU VHR-10 dataset/positive image set/{id}
    labels: NWPU VHR-10 dataset/ground truth/{id}
    count: 650
    classes: {ship: 2}
    ignore: [1, 3, 4, 5, 6, 7, 8, 9, 10]
    empty_images: drop
    group: '\d+'  # neighbouring numbers often show one place
    group_span: 4
    credit: NWPU VHR-10 (Cheng, Han et al., 2014), from Google Earth.
    terms: For research only.
    get: torchgeo downloads it from its own mirror.
  sar:
    reader: boxes
    format: coco
    path: full/Official-SSDD-OPEN/BBox_SSDD/coco_style
    images: images/{split}/{id}
    labels: annotations/{train,test}.json
    only: [train/*, test/*]
    count: 1160
    bad_boxes: clip
    # Its own test split takes every fifth image, and neighbouring numbers often show one place.
    group: '\d+'
    group_span: 20
    credit: SSDD (Li, Qu and Shao, 2017; Zhang et al., 2021).
    terms: Its repository is under Apache-2.0. The satellite operators' terms also apply.
    get: >-
      Follow the link at https://github.com/TianwenZhang0825/Official-SSDD, and unpack
      Official-SSDD-OPEN.rar in the directory full.

tracks:
  finetune:
    mode: finetune
    backbone: resnet50.tv_in1k
    decoder: faster-rcnn
    width: 256
    bottleneck: 1024
    size: 320
    tiles: {window: 640}
    detector: {anchors: [[12, 20], [32, 48], [64, 96], [128, 192]], proposals: 128, samples: 128}
    augment: {dihedral: true, min_area: 0.5}
    optimizer: {name: adamw, lr: 0.0006, weight_decay: 0.01, encoder_lr_factor: 0.1, warm_up: 0.03}
    iterations: 5000
    batch: 8
    translator:
      width: 64
      downsamples: 2
      blocks: 6
      iterations: 5000
      batch: 2
      optimizer: {name: adamw, lr: 0.0002, momentum: 0.5, schedule: linear}

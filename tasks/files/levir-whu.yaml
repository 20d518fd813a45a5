name: levir-whu
version: 2
description: Changed buildings in Texas (LEVIR-CD) and in Christchurch (WHU-CD)
kind: change
setting: closed
resolution: 0.5
split: {block: 1024}  # a LEVIR-CD pair is one block

domains:
  levir:
    # torchgeo's class pairs files by position, so a missing one would shift the rest.
    reader: change
    path: full/levir-cd
    torchgeo: {name: LEVIRCD, splits: [train, val, test]}
    count: 637
    resolution: 0.5
    others: nearest  # in case of grey at the rim of a mask
    splits: {train: [train_*], dev: [val_*], test: [test_*]}
    credit: LEVIR-CD (Chen and Shi, 2020), from Google Earth.
    terms: For academic use only. Google Earth's terms also apply.
    get: >-
      torchgeo downloads it. Otherwise unpack the owners' train.zip, val.zip and test.zip all in this
      directory, which then holds A, B and label.
  whu:
    reader: change
    path: full/Building change detection dataset_add/1. The two-period image data
    before: 2012/whole_image/{split}/image/2012_{split}
    after: 2016/whole_image/{split}/image/2016_{split}
    labels: change_label/{split}/change_label
    resolution: 0.2
    splits: {test: [test]}
    credit: WHU building change detection (Ji, Wei and Lu, 2019).
    terms: No licence is known, so for research only.
    get: >-
      Download http://gpcv.whu.edu.cn/data/Building%20change%20detection%20dataset_add.zip, and
      unpack it in the directory full.

tracks:
  finetune:
    mode: finetune
    backbone: resnet50.tv_in1k
    decoder: unet
    width: 16
    size: 256
    augment: {dihedral: true, min_area: 0.5}
    optimizer: {name: adamw, lr: 0.0006, weight_decay: 0.01, encoder_lr_factor: 0.1, warm_up: 0.03}
    iterations: 20000
    batch: 8
    translator:
      width: 64
      downsamples: 2
      blocks: 6
      iterations: 20000
      batch: 2
      optimizer: {name: adamw, lr: 0.0002, momentum: 0.5, schedule: linear}

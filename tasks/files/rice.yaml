name: rice
version: 2
description: Rendered thin haze (RICE1) and real thick cloud (RICE2)
kind: dehazing
setting: closed

domains:
  rice1: &rice
    reader: pairs
    path: full/RICE_DATASET/RICE1
    images: cloud
    labels: label
    count: 500
    group: '\d+'  # runs of neighbouring numbers show one scene
    group_span: 20
    credit: RICE (Lin et al., 2019), from Google Earth and Landsat 8.
    terms: Freely available, with no licence. Google Earth's terms apply to RICE1.
    get: >-
      Follow the link at https://github.com/BUPTLdy/RICE_DATASET, and unpack it in the directory full.
  rice2: {<<: *rice, path: full/RICE_DATASET/RICE2, count: 736}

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

name: dehaze-small
version: 2
description: Rendered thin haze (RICE1) and real thick cloud (RICE2), at half their size
access: maintainer-run
kind: dehazing
setting: closed

domains:
  rice1: &rice
    reader: pairs
    path: rice/rice1
    images: cloudy
    labels: clear
    # Runs of neighbouring numbers show one scene.
    group: '\d+'
    group_span: 20
    credit: RICE (Lin et al., 2019), from Google Earth and Landsat 8.
    terms: Freely available, with no licence. Google Earth's terms apply to RICE1.
    get: A maintainers' extract at 256 px. `rice` is the open task.
  rice2: {<<: *rice, path: rice/rice2}

tracks:
  finetune:
    mode: finetune
    backbone: resnet18.tv_in1k
    decoder: unet
    stride: 16
    width: 8
    size: 64
    augment: {dihedral: true}
    optimizer: {name: adamw, lr: 0.003, weight_decay: 0.01, encoder_lr_factor: 0.1}
    iterations: 300
    batch: 12

name: change-small
version: 2
description: Urban growth in Landsat pairs of two cities, with sparse labels
kind: change
setting: closed
bands: [blue, green, red, nir, swir16, swir22]
split: {block: 32}

domains:
  taizhou: &city
    reader: change
    path: landsat-taizhou-nanjing/Taizhou
    before: 2000TM
    after: 2003TM
    labels: {unchanged: unchanged.bmp, changed: change.bmp}
    credit: Wu, Du and Zhang (2014), Du et al. (2019) and Chen et al. (2020); imagery from USGS.
    terms: Offered as open source, with a request to cite those papers.
    get: Copy Dataset/Landsat of github.com/ChenHongruixuan/ChangeDetectionRepository.
  nanjing:
    <<: *city
    path: landsat-taizhou-nanjing/Nanjing
    before: LT51200382000124BJC00_Nanjing
    after: LT51200382002193BJC00_Nanjing

tracks:
  finetune:
    mode: finetune
    backbone: resnet18.tv_in1k
    decoder: unet
    stride: 8
    width: 16
    size: 32
    augment: {dihedral: true}
    optimizer: {name: adamw, lr: 0.003, weight_decay: 0.01}
    iterations: 600
    batch: 16
    translator:
      width: 8
      downsamples: 2
      blocks: 2
      iterations: 400
      batch: 4
      optimizer: {name: adamw, lr: 0.01, momentum: 0.5, schedule: linear}

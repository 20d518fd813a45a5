name: sen12ms-cr
version: 2
description: Cloud removal from Sentinel-2 alone, between summer and winter
kind: dehazing
setting: closed
bands: sentinel-2

domains:
  summer: &season
    reader: pairs
    path: full/sen12ms-cr
    images: ROIs1868_summer_s2_cloudy/s2_cloudy_{scene}/*_p{patch}
    labels: ROIs1868_summer_s2/s2_{scene}/*_p{patch}
    scale: 10000
    group: '^[^/]+'  # the patches of a scene overlap
    credit: SEN12MS-CR (Ebel et al., 2021), from Sentinel-2.
    terms: CC BY 4.0.
    get: >-
      From https://mediatum.ub.tum.de/1554803, download the _s2 and _s2_cloudy archives of
      ROIs1868_summer and ROIs2017_winter, and unpack the four in this directory.
  winter:
    <<: *season
    images: ROIs2017_winter_s2_cloudy/s2_cloudy_{scene}/*_p{patch}
    labels: ROIs2017_winter_s2/s2_{scene}/*_p{patch}

tracks:
  finetune:
    mode: finetune
    backbone: ResNet50_Weights.SENTINEL2_ALL_MOCO
    decoder: unet
    width: 16
    size: 256
    augment: {dihedral: true, min_area: 0.5}
    optimizer: {name: adamw, lr: 0.0006, weight_decay: 0.01, encoder_lr_factor: 0.1, warm_up: 0.03}
    iterations: 20000
    batch: 8

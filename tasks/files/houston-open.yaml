name: houston-open
version: 1
description: Houston in 2013, and the whole scene of 2018. Roads are unknown, so that it can be reversed
kind: classification
setting: open
transductive: true
# As in the hyperspectral literature, the pool holds only pixels of the classes named here.
pool: classes
classes: [healthy-grass, stressed-grass, trees, water, residential, non-residential]
bands: 48
patch: 7
source_per_class: 180
# Splits go by polygon, cut into blocks, so that a rare class is in all three.
split: {by: polygon, block: 32}

domains:
  houston-2013: &scene
    reader: cube
    path: full/houston/Houston13.mat
    labels: full/houston/Houston13_7gt.mat
    classes: {healthy-grass: 1, stressed-grass: 2, trees: 3, water: 4, residential: 5,
              non-residential: 6}
    private: {road: 7}
    credit: >-
      NCALM and the University of Houston, for the IEEE GRSS Data Fusion Contests; prepared by Zhang
      et al. (doi:10.1109/TNNLS.2021.3109872) and Bi et al. (doi:10.1109/TGRS.2025.3549951).
    terms: The contests' terms apply.
    get: >-
      Follow the Baidu link at https://github.com/Li-ZK/WGDT, and put the scene's files in this
      directory.
  houston-2018:
    <<: *scene
    path: full/houston/Houston18_OS.npy
    labels: full/houston/Houston18_OS_gt.npy
    private: {road: 7, other: [8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]}

tracks:
  frozen:
    mode: frozen
    backbone: spectra
    bottleneck: 128
    optimizer: {name: sgd, lr: 0.1, weight_decay: 0.001}
    iterations: 1000
    batch: 64
  finetune:
    mode: finetune
    backbone: spectral-spatial
    augment: {dihedral: true}
    optimizer: {name: sgd, lr: 0.01, weight_decay: 0.001}
    iterations: 1000
    batch: 64

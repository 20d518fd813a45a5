name: houston
version: 1
description: Seven classes in the Houston campaigns of 2013 and 2018
kind: classification
setting: closed
transductive: true
# As in the hyperspectral literature, the pool holds only pixels of these classes.
pool: classes
classes: [healthy-grass, stressed-grass, trees, water, residential, non-residential, road]
bands: 48
patch: 3
source_per_class: 180
# Both scenes cover the same ground, so they share one split.
split: {block: 16}
rare: [water]  # the 2018 scene has 22 pixels of it
# Blocks of one field may be in two splits, which flatters training on the target.
ceiling: inflated

domains:
  houston-2013: &scene
    reader: cube
    path: full/houston/Houston13.mat
    labels: full/houston/Houston13_7gt.mat
    classes: {healthy-grass: 1, stressed-grass: 2, trees: 3, water: 4, residential: 5,
              non-residential: 6, road: 7}
    credit: >-
      NCALM and the University of Houston, for the IEEE GRSS Data Fusion Contests; prepared by Zhang
      et al. (doi:10.1109/TNNLS.2021.3109872).
    terms: The contests' terms apply.
    get: >-
      Follow the Google Drive or Jianguoyun link at https://github.com/YuxiangZhang-BIT/Data-CSHSI,
      and put the four MAT files of its Houston directory in this one.
  houston-2018:
    <<: *scene
    path: full/houston/Houston18.mat
    labels: full/houston/Houston18_7gt.mat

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

name: pavia-open
version: 1
description: Pavia's university and its centre, from the original maps of nine classes
kind: classification
setting: open
transductive: true
# As in the hyperspectral literature, the pool holds only pixels of the classes named here.
pool: classes
classes: [tree, asphalt, brick, bitumen, shadow, meadow, bare-soil]
bands: 102
patch: 7
source_per_class: 180
# Splits go by polygon, cut into blocks, so that a rare class is in all three.
split: {by: polygon, block: 32}

domains:
  university: &scene
    reader: cube
    path: full/pavia-original/PaviaU.mat
    labels: full/pavia-original/PaviaU_gt.mat
    bands: 103  # the last is dropped
    classes: {tree: 4, asphalt: 1, brick: 8, bitumen: 7, shadow: 9, meadow: 2, bare-soil: 6}
    private: {gravel: 3, metal-sheets: 5}
    credit: Pavia scenes by Paolo Gamba, University of Pavia.
    terms: No licence is known, so for research only.
    get: >-
      Download PaviaU.mat, PaviaU_gt.mat, Pavia.mat and Pavia_gt.mat into this directory, from the
      Hyperspectral Remote Sensing Scenes page of the University of the Basque Country (ehu.eus).
  centre:
    <<: *scene
    path: full/pavia-original/Pavia.mat
    labels: full/pavia-original/Pavia_gt.mat
    bands: 102
    classes: {tree: 2, asphalt: 6, brick: 4, bitumen: 7, shadow: 9, meadow: 3, bare-soil: 5}
    private: {tiles: 8}
    ignore: [0, 1]  # water is left out, as in SoDa2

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

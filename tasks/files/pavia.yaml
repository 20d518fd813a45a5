name: pavia
version: 1
description: Seven classes in ROSIS scenes of Pavia's university and its centre
kind: classification
setting: closed
transductive: true
# As in the hyperspectral literature, the pool holds only pixels of these classes.
pool: classes
classes: [tree, asphalt, brick, bitumen, shadow, meadow, bare-soil]
bands: 102
patch: 7
source_per_class: 180
# Splits go by polygon, cut into blocks, so that a rare class is in all three.
split: {by: polygon, block: 32}
# Blocks of one field may be in two splits, which flatters training on the target.
ceiling: inflated

domains:
  university: &scene
    reader: cube
    path: full/pavia/paviaU.mat
    labels: full/pavia/paviaU_7gt.mat
    classes: {tree: 1, asphalt: 2, brick: 3, bitumen: 4, shadow: 5, meadow: 6, bare-soil: 7}
    credit: >-
      Pavia scenes by Paolo Gamba, University of Pavia; prepared by Zhang et al.
      (doi:10.1109/TNNLS.2021.3109872).
    terms: No licence is known, so for research only.
    get: >-
      Follow the Google Drive or Jianguoyun link at https://github.com/YuxiangZhang-BIT/Data-CSHSI,
      and put the four MAT files of its Pavia directory in this one.
  centre:
    <<: *scene
    path: full/pavia/paviaC.mat
    labels: full/pavia/paviaC_7gt.mat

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

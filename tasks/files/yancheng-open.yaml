name: yancheng-open
version: 1
description: The Yancheng wetland from the satellites ZY1-02D and GF-5, with four unknown classes
kind: classification
setting: open
transductive: true
# As in the hyperspectral literature, the pool holds only pixels of the classes named here.
pool: classes
classes: [class-1, class-6, class-7]
bands: 147
patch: 7
source_per_class: 180
# Splits go by polygon, cut into blocks, so that a rare class is in all three.
split: {by: polygon, block: 32}

domains:
  zy: &scene
    reader: cube
    path: full/yancheng/ZY_YC_data147.mat
    labels: full/yancheng/ZY_YC_gt7.mat
    # The sources give the ids, and no names.
    classes: {class-1: 1, class-6: 6, class-7: 7}
    private: {class-2: 2, class-3: 3, class-4: 4, class-5: 5}
    credit: Yancheng scenes, as prepared by Bi et al. (doi:10.1109/TGRS.2025.3549951).
    terms: No licence is known, so for research only.
    get: >-
      Follow the Baidu link at https://github.com/Li-ZK/WGDT, and put the four MAT files of the
      Yancheng scenes in this directory.
  gf:
    <<: *scene
    path: full/yancheng/GF_YC_data.mat
    labels: full/yancheng/GF_YC_gt.mat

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

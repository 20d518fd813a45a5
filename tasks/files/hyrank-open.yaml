name: hyrank-open
version: 1
description: Nine known and three unknown classes in the Hyperion scenes Dioni and Loukia
kind: classification
setting: open
transductive: true
# As in the hyperspectral literature, the pool holds only pixels of the classes named here.
pool: classes
classes: [dense-urban, mineral-extraction, arable, fruit-trees, olive-groves, coniferous-forest,
          sparse-sclerophyllous, rocks-and-sand, coastal-water]
bands: 176
patch: 7
source_per_class: 180
# Splits go by polygon, cut into blocks, so that a rare class is in all three.
split: {by: polygon, block: 32}

domains:
  dioni: &scene
    reader: cube
    path: full/hyrank/Dioni.mat
    labels: full/hyrank/Dioni_gt_out68.mat
    classes: {dense-urban: 1, mineral-extraction: 2, arable: 3, fruit-trees: 4, olive-groves: 5,
              coniferous-forest: 6, sparse-sclerophyllous: 8, rocks-and-sand: 10, coastal-water: 12}
    private: {dense-sclerophyllous: 7, sparsely-vegetated: 9, water: 11}
    credit: >-
      HyRANK (Karantzalos et al., National Technical University of Athens); prepared by Zhang et al.
      (doi:10.1109/TNNLS.2021.3109872).
    terms: No licence is known, so for research only.
    get: >-
      Follow the Google Drive or Jianguoyun link at https://github.com/YuxiangZhang-BIT/Data-CSHSI,
      and put the four MAT files of its HyRANK directory in this one.
  loukia:
    <<: *scene
    path: full/hyrank/Loukia.mat
    labels: full/hyrank/Loukia_gt_out68.mat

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

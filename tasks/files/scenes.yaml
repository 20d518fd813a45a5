name: scenes
version: 1
description: Ten scene classes in AID, NWPU-RESISC45, UC Merced and PatternNet, in all pairs
kind: classification
setting: closed
transductive: true
# Classes whose directories show the same thing in all four sets. The mapping is this task's own.
classes: [airport, beach, dense-residential, forest, harbor, overpass, parking, river,
          sparse-residential, storage-tanks]

domains:
  aid:
    reader: class-folders
    path: full/aid/AID
    classes: {airport: Airport, beach: Beach, dense-residential: DenseResidential, forest: Forest,
              harbor: Port, overpass: Viaduct, parking: Parking, river: River,
              sparse-residential: SparseResidential, storage-tanks: StorageTanks}
    credit: AID (Xia et al., 2017), from Google Earth.
    terms: No licence is known, so for research only.
    get: >-
      Follow the OneDrive or Baidu link at https://captain-whu.github.io/AID/, and unpack the archive
      so that this directory holds Airport, BareLand and the other class directories.
  nwpu:
    reader: torchgeo
    path: full/resisc45
    torchgeo: {name: RESISC45, splits: [train, val, test]}
    count: 31500
    scale: 255
    others: ignore
    credit: NWPU-RESISC45 (Cheng, Han and Lu, 2017), from Google Earth.
    terms: No licence is known, so for research only.
    get: torchgeo downloads it from its own mirror, with its lists of splits.
    classes: &underscored
      {airport: [airplane, airport], beach: beach, dense-residential: dense_residential,
       forest: forest, harbor: harbor, overpass: overpass, parking: parking_lot, river: river,
       sparse-residential: sparse_residential, storage-tanks: storage_tank}
  ucmerced:
    reader: torchgeo
    path: full/ucmerced
    torchgeo: {name: UCMerced, splits: [train, val, test]}
    count: 2100
    scale: 255
    others: ignore
    credit: UC Merced Land Use (Yang and Newsam, 2010), from the USGS National Map.
    terms: Public domain.
    get: torchgeo downloads it from its own mirror, with its lists of splits.
    classes: {airport: airplane, beach: beach, dense-residential: denseresidential, forest: forest,
              harbor: harbor, overpass: overpass, parking: parkinglot, river: river,
              sparse-residential: sparseresidential, storage-tanks: storagetanks}
  patternnet:
    reader: torchgeo
    path: full/patternnet
    torchgeo: {name: PatternNet}
    count: 30400
    scale: 255
    others: ignore
    classes: {<<: *underscored, airport: airplane}
    credit: PatternNet (Zhou, Newsam, Li and Shao, 2018), from Google Earth.
    terms: No licence is known, so for research only.
    get: torchgeo downloads it from its own mirror.

tracks:
  frozen:
    mode: frozen
    backbone: vit_small_patch14_dinov2.lvd142m
    size: 224
    optimizer: {name: sgd, lr: 0.01, weight_decay: 0.001}
    iterations: 2000
    batch: 64
  finetune:
    mode: finetune
    backbone: resnet50.tv_in1k
    size: 224
    augment: {dihedral: true, min_area: 0.5}
    optimizer: {name: sgd, lr: 0.01, weight_decay: 0.001, encoder_lr_factor: 0.1}
    iterations: 10000
    batch: 32
    translator:
      width: 64
      downsamples: 2
      blocks: 6
      iterations: 20000
      batch: 2
      optimizer: {name: adamw, lr: 0.0002, momentum: 0.5, schedule: linear}

name: dota-dior
version: 2
description: Ten classes of objects that DOTA v1.0 and DIOR share, as upright boxes
kind: detection
setting: closed
classes: [airplane, baseball-field, basketball-court, bridge, ground-track-field, harbor, ship,
          storage-tank, tennis-court, vehicle]

# Neither test split has labels in torchgeo's copy, so each val split is the test split here.
domains:
  dota:
    # torchgeo's class drops the difficulty of a box, so the files are read directly.
    reader: boxes
    format: dota
    path: full/dota
    torchgeo: {name: DOTA, splits: [train, val], options: {version: "1.0"}}
    images: "{split}/images/{id}"
    labels: "{split}/annotations/version1.0/{id}"
    count: 1869
    classes: {airplane: plane, baseball-field: baseball-diamond, basketball-court: basketball-court,
              bridge: bridge, ground-track-field: ground-track-field, harbor: harbor, ship: ship,
              storage-tank: storage-tank, tennis-court: tennis-court,
              vehicle: [small-vehicle, large-vehicle]}
    ignore: [helicopter, roundabout, soccer-ball-field, swimming-pool]
    bad_boxes: clip  # the corner of a turned box may lie outside its image
    empty_images: drop
    splits: {test: [val/*]}
    credit: DOTA (Xia et al., 2018), from Google Earth, GF-2 and JL-1.
    terms: For academic use only. Google Earth's terms also apply.
    get: torchgeo downloads it from its own mirror.
  dior:
    reader: torchgeo
    path: full/dior
    torchgeo: {name: DIOR, splits: [train, val]}
    classes: {airplane: airplane, baseball-field: baseballfield, basketball-court: basketballcourt,
              bridge: bridge, ground-track-field: groundtrackfield, harbor: harbor, ship: ship,
              storage-tank: storagetank, tennis-court: tenniscourt, vehicle: vehicle}
    others: ignore
    bad_boxes: clip
    empty_images: drop
    splits: {test: [val/*]}
    credit: DIOR (Li et al., 2020), from Google Earth.
    terms: For research only. Google Earth's terms also apply.
    get: torchgeo downloads it from its own mirror.

tracks:
  finetune:
    mode: finetune
    backbone: resnet50.tv_in1k
    decoder: faster-rcnn
    width: 256
    bottleneck: 1024
    size: 800
    detector: {anchors: [[16, 24], [32, 48], [64, 128], [192, 384]], proposals: 1000, samples: 512}
    augment: {dihedral: true, min_area: 0.5}
    optimizer: {name: adamw, lr: 0.0006, weight_decay: 0.01, encoder_lr_factor: 0.1, warm_up: 0.03}
    iterations: 20000
    batch: 2
    translator:
      width: 64
      downsamples: 2
      blocks: 6
      iterations: 20000
      batch: 2
      optimizer: {name: adamw, lr: 0.0002, momentum: 0.5, schedule: linear}

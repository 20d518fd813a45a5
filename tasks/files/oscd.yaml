name: oscd
version: 2
description: Urban change in Sentinel-2 pairs, between European cities and the others
kind: change
setting: closed
bands: sentinel-2

# torchgeo's class does not name a pair's city, so the files are read directly.
domains:
  europe: &oscd
    reader: change
    path: full/oscd
    torchgeo: {name: OSCD, splits: [train, test]}
    before: "*Images/{city}/imgs_1_rect/{B01,B02,B03,B04,B05,B06,B07,B08,B8A,B09,B10,B11,B12}"
    after: "*Images/{city}/imgs_2_rect/{B01,B02,B03,B04,B05,B06,B07,B08,B8A,B09,B10,B11,B12}"
    labels: "*Labels/{city}/cm/{city}-cm.tif"
    scale: 10000
    classes: {unchanged: 1, changed: 2}
    only: [bercy, bordeaux, milano, montpellier, nantes, norcia, paris, pisa, rennes, saclay_e,
           saclay_w, valencia]
    # Bercy is in Paris, and Saclay's halves touch, so each two share a split.
    splits: {dev: [nantes, pisa], test: [milano, montpellier, norcia, valencia]}
    credit: Onera Satellite Change Detection (Daudt et al., 2018), from Sentinel-2.
    terms: The labels are under CC BY-NC-SA 4.0.
    get: torchgeo downloads it from the owners' host. Their page is https://rcdaudt.github.io/oscd/.
  elsewhere:
    <<: *oscd
    only: [abudhabi, aguasclaras, beihai, beirut, brasilia, chongqing, cupertino, dubai, hongkong,
           lasvegas, mumbai, rio]
    # Aguas Claras is next to Brasilia, so both are trained on.
    splits: {dev: [beihai, cupertino], test: [chongqing, dubai, lasvegas, rio]}

tracks:
  finetune:
    mode: finetune
    backbone: ResNet18_Weights.SENTINEL2_ALL_MOCO
    decoder: unet
    stride: 16
    width: 16
    size: 96
    augment: {dihedral: true, min_area: 0.5}
    optimizer: {name: adamw, lr: 0.0006, weight_decay: 0.01, encoder_lr_factor: 0.1, warm_up: 0.03}
    iterations: 5000
    batch: 16
    translator:
      width: 64
      downsamples: 2
      blocks: 6
      iterations: 5000
      batch: 2
      optimizer: {name: adamw, lr: 0.0002, momentum: 0.5, schedule: linear}

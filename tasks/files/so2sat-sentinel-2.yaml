name: so2sat-sentinel-2
version: 1
description: Local Climate Zones of So2Sat LCZ42 in Sentinel-2, between its 42 and its 10 cities
kind: classification
setting: closed
transductive: true
legend: lcz
classes: [compact-high-rise, compact-mid-rise, compact-low-rise, open-high-rise, open-mid-rise,
          open-low-rise, lightweight-low-rise, large-low-rise, sparsely-built, heavy-industry,
          dense-trees, scattered-trees, bush-scrub, low-plants, bare-rock-or-paved,
          bare-soil-or-sand, water]
bands: [blue, green, red, rededge1, rededge2, rededge3, nir, nir08, swir16, swir22]

domains:
  42-cities: &so2sat
    reader: torchgeo
    path: full/so2sat
    torchgeo: {name: So2Sat, splits: [train], options: {version: "2"}, download: false}
    cities: {train: training_geo.h5, validation: validation_geo.h5, test: testing_geo.h5}
    group: '/(.+)/'  # the city
    bands: [vh-real, vh-imaginary, vv-real, vv-imaginary, vh-intensity, vv-intensity,
            covariance-real, covariance-imaginary, blue, green, red, rededge1, rededge2, rededge3,
            nir, nir08, swir16, swir22]
    scale: 1  # already reflectance
    classes: {compact-high-rise: 0, compact-mid-rise: 1, compact-low-rise: 2, open-high-rise: 3,
              open-mid-rise: 4, open-low-rise: 5, lightweight-low-rise: 6, large-low-rise: 7,
              sparsely-built: 8, heavy-industry: 9, dense-trees: 10, scattered-trees: 11,
              bush-scrub: 12, low-plants: 13, bare-rock-or-paved: 14, bare-soil-or-sand: 15,
              water: 16}
    credit: So2Sat LCZ42 (Zhu et al., 2020), from Sentinel-1 and Sentinel-2.
    terms: CC BY 4.0.
    get: >-
      From version 4, at https://mediatum.ub.tum.de/1836598, put training.h5, validation.h5,
      testing.h5 and their three *_geo.h5 files in this directory, unpacked.
  10-cities:
    <<: *so2sat
    torchgeo: {name: So2Sat, splits: [validation, test], options: {version: "2"}, download: false}

tracks:
  finetune:
    mode: finetune
    backbone: ResNet18_Weights.SENTINEL2_ALL_MOCO
    size: 32
    augment: {dihedral: true}
    optimizer: {name: sgd, lr: 0.03, weight_decay: 0.0005, encoder_lr_factor: 0.1}
    iterations: 20000
    batch: 128

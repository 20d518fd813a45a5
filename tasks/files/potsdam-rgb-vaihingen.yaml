name: potsdam-rgb-vaihingen
version: 2
description: Urban land cover in Potsdam, as RGB, and in Vaihingen, as IRRG
kind: segmentation
setting: closed
classes: [impervious, building, low-vegetation, tree, car, clutter]
subsets:
  without-clutter: [impervious, building, low-vegetation, tree, car]
# Both are shown to the network as red, green and blue, as in the literature.
bands: rgb
resolution: 0.09

# torchgeo's classes turn unknown colours into clutter and pass over missing tiles, so the files are
# read directly.
domains:
  potsdam:
    reader: masks
    path: full/potsdam
    torchgeo: {name: Potsdam2D, splits: [train, test], download: false}
    images: 4_Ortho_RGBIR/top_potsdam_{id}_RGBIR
    labels: "**/top_potsdam_{id}_label"
    count: 38
    bands: rgbir
    resolution: 0.05
    classes: &colours
      {impervious: "#ffffff", building: "#0000ff", low-vegetation: "#00ffff", tree: "#00ff00",
       car: "#ffff00", clutter: "#ff0000"}
    others: nearest  # the labels of tiles 4_12 and 6_7 are slightly off their colours
    splits:
      test: ["2_13", "2_14", "3_13", "3_14", "4_13", "4_14", "4_15", "5_13", "5_14", "5_15", "6_13",
             "6_14", "6_15", "7_13"]
    credit: ISPRS 2D Semantic Labeling Contest (Rottensteiner et al., 2012).
    terms: For research, under the conditions on the ISPRS page.
    get: >-
      Download Potsdam from https://www.isprs.org/resources/datasets/benchmarks/UrbanSemLab/, and
      unpack 4_Ortho_RGBIR.zip and 5_Labels_all.zip in this directory.
  vaihingen:
    reader: masks
    path: full/vaihingen
    torchgeo: {name: Vaihingen2D, splits: [train, test], download: false}
    images: top/top_mosaic_09cm_area{id}
    labels: top_mosaic_09cm_area{id}
    count: 33
    bands: irrg
    band_map: {red: nir, green: red, blue: green}
    resolution: 0.09
    classes: *colours
    splits:
      test: [2, 4, 6, 8, 10, 12, 14, 16, 20, 22, 24, 27, 29, 31, 33, 35, 38]
    credit: ISPRS 2D Semantic Labeling Contest (Rottensteiner et al., 2012); imagery from the DGPF.
    terms: For research, under the conditions on the ISPRS page.
    get: >-
      Download Vaihingen from https://www.isprs.org/resources/datasets/benchmarks/UrbanSemLab/, and
      unpack ISPRS_semantic_labeling_Vaihingen.zip and
      ISPRS_semantic_labeling_Vaihingen_ground_truth_COMPLETE.zip in this directory.

tracks:
  finetune:
    mode: finetune
    backbone: resnet50.tv_in1k
    decoder: deeplabv3plus
    stride: 16
    dilated: true
    width: 256
    size: 512
    augment: {dihedral: true, min_area: 0.5}
    optimizer: {name: adamw, lr: 0.0006, weight_decay: 0.01, encoder_lr_factor: 0.1, warm_up: 0.03}
    iterations: 20000
    batch: 4
    translator:
      width: 64
      downsamples: 2
      blocks: 6
      iterations: 20000
      batch: 2
      optimizer: {name: adamw, lr: 0.0002, momentum: 0.5, schedule: linear}
  dinov2:
    mode: finetune
    backbone: vit_base_patch14_dinov2.lvd142m
    decoder: segformer
    width: 256
    size: 448
    augment: {dihedral: true, min_area: 0.5}
    optimizer: {name: adamw, lr: 0.0002, weight_decay: 0.05, encoder_lr_factor: 0.05, warm_up: 0.03}
    iterations: 20000
    batch: 4

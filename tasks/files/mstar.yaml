name: mstar
version: 1
description: SAR chips of ten vehicles at depression angles of 17 and 15 degrees
kind: classification
setting: closed
transductive: true
classes: [2s1, bmp2, brdm-2, btr60, btr70, d7, t62, t72, zil131, zsu-23-4]
bands: [hh]

domains:
  17-degrees: &chips
    reader: class-folders
    format: phoenix
    path: full/mstar
    crop: 128  # a chip's size depends on its class, and would give it away
    credit: MSTAR public release (Sandia National Laboratories for DARPA and AFRL).
    terms: AFRL's terms for the public release apply.
    get: >-
      Register at https://www.sdms.afrl.af.mil/index.php?collection=mstar. Download
      MSTAR-PublicTargetChips-T72-BMP2-BTR70-SLICY.zip, MSTAR-PublicMixedTargets-CD1.zip and
      MSTAR-PublicMixedTargets-CD2.zip, and unpack all three in this directory.
    classes:
      2s1: MSTAR_PUBLIC_MIXED_TARGETS_CD2/17_DEG/COL2/SCENE1/2S1
      brdm-2: MSTAR_PUBLIC_MIXED_TARGETS_CD2/17_DEG/COL2/SCENE1/BRDM_2
      d7: MSTAR_PUBLIC_MIXED_TARGETS_CD2/17_DEG/COL2/SCENE1/D7
      t62: MSTAR_PUBLIC_MIXED_TARGETS_CD2/17_DEG/COL2/SCENE1/T62
      zil131: MSTAR_PUBLIC_MIXED_TARGETS_CD2/17_DEG/COL2/SCENE1/ZIL131
      zsu-23-4: MSTAR_PUBLIC_MIXED_TARGETS_CD2/17_DEG/COL2/SCENE1/ZSU_23_4
      btr60: MSTAR_PUBLIC_MIXED_TARGETS_CD2/17_DEG/COL1/SCENE1/BTR_60
      bmp2: MSTAR_PUBLIC_TARGETS_CHIPS_T72_BMP2_BTR70_SLICY/TARGETS/TRAIN/17_DEG/BMP2/SN_9563
      btr70: MSTAR_PUBLIC_TARGETS_CHIPS_T72_BMP2_BTR70_SLICY/TARGETS/TRAIN/17_DEG/BTR70/SN_C71
      t72: MSTAR_PUBLIC_TARGETS_CHIPS_T72_BMP2_BTR70_SLICY/TARGETS/TRAIN/17_DEG/T72/SN_132
  15-degrees:
    <<: *chips
    classes:
      2s1: MSTAR_PUBLIC_MIXED_TARGETS_CD1/15_DEG/COL2/SCENE1/2S1
      brdm-2: MSTAR_PUBLIC_MIXED_TARGETS_CD1/15_DEG/COL2/SCENE1/BRDM_2
      d7: MSTAR_PUBLIC_MIXED_TARGETS_CD1/15_DEG/COL2/SCENE1/D7
      t62: MSTAR_PUBLIC_MIXED_TARGETS_CD1/15_DEG/COL2/SCENE1/T62
      zil131: MSTAR_PUBLIC_MIXED_TARGETS_CD1/15_DEG/COL2/SCENE1/ZIL131
      zsu-23-4: MSTAR_PUBLIC_MIXED_TARGETS_CD1/15_DEG/COL2/SCENE1/ZSU_23_4
      btr60: MSTAR_PUBLIC_MIXED_TARGETS_CD1/15_DEG/COL1/SCENE1/BTR_60
      bmp2: MSTAR_PUBLIC_TARGETS_CHIPS_T72_BMP2_BTR70_SLICY/TARGETS/TEST/15_DEG/BMP2/SN_9563
      btr70: MSTAR_PUBLIC_TARGETS_CHIPS_T72_BMP2_BTR70_SLICY/TARGETS/TEST/15_DEG/BTR70/SN_C71
      t72: MSTAR_PUBLIC_TARGETS_CHIPS_T72_BMP2_BTR70_SLICY/TARGETS/TEST/15_DEG/T72/SN_132

tracks:
  frozen:
    mode: frozen
    backbone: resnet50.tv_in1k
    size: 128
    optimizer: {name: sgd, lr: 0.01, weight_decay: 0.001}
    iterations: 2000
    batch: 64
  finetune:
    mode: finetune
    backbone: resnet50.tv_in1k
    size: 128
    augment: {min_area: 0.7}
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

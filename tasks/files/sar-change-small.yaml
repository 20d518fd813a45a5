name: sar-change-small
version: 2
description: A receding flood at Ottawa and new ponds on the Yellow River, in RADARSAT pairs
kind: change
setting: closed
bands: [hh]
split: {block: 32}

domains:
  ottawa: &pair
    reader: change
    path: sar-change-pairs/ottawa
    before: "*_1"
    after: "*_2"
    labels: "*_gt"
    classes: {unchanged: "#000000", changed: "#ffffff"}
    credit: RADARSAT pairs with reference maps, as redistributed by Feng Gao.
    terms: No licence is known, so for research only.
    get: >-
      Unpack Ottawa_data.zip or Yellowriver_data.zip of
      github.com/summitgao/SAR_changed_Detection_Data, and put its three BMP files in this directory.
  yellow-river: {<<: *pair, path: sar-change-pairs/yellow-river}

tracks:
  finetune:
    mode: finetune
    backbone: resnet18.tv_in1k
    decoder: unet
    stride: 8
    width: 16
    size: 32
    augment: {dihedral: true}
    optimizer: {name: adamw, lr: 0.003, weight_decay: 0.01}
    iterations: 600
    batch: 16
    translator:
      width: 8
      downsamples: 2
      blocks: 2
      iterations: 400
      batch: 4
      optimizer: {name: adamw, lr: 0.01, momentum: 0.5, schedule: linear}

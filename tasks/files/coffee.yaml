name: coffee
version: 1
description: Coffee or not, in SPOT tiles of four Brazilian counties
kind: classification
setting: closed
transductive: true
classes: [noncoffee, coffee]
bands: irrg

domains:
  arceburgo: &county
    reader: class-list
    path: brazilian-coffee-scenes/brazilian_coffee_scenes
    images: fold*/{id}
    labels: fold*
    only: [arceburgo.*]
    # Names give a tile's top and left, so splits go by squares of 8 x 8 tiles.
    group: 'T(\d+)\.B\d+\.L(\d+)'
    group_span: 512
    credit: Brazilian Coffee Scenes (Penatti, Nogueira and dos Santos, 2015), labelled at UFMG.
    terms: No licence is known, so for research only.
    get: >-
      Download Brazilian Coffee Scenes from the PATREO laboratory of UFMG (patreo.dcc.ufmg.br), and
      unpack it so that this directory holds fold1 to fold5 and their text files.
  guaranesia: {<<: *county, only: [guaranesia.*]}
  guaxupe: {<<: *county, only: [guaxupe.*]}
  montesanto: {<<: *county, only: [montesanto.*]}

tracks:
  frozen:
    mode: frozen
    backbone: bic
    size: 64
    bottleneck: 64
    optimizer: {name: sgd, lr: 0.01, weight_decay: 0.001}
    iterations: 200
    batch: 64
  finetune:
    mode: finetune
    backbone: resnet18.tv_in1k
    size: 64
    augment: {dihedral: true}
    optimizer: {name: sgd, lr: 0.01, weight_decay: 0.001, encoder_lr_factor: 0.1}
    iterations: 150
    batch: 32
  svm: {mode: frozen, backbone: bic, size: 64, classifier: svm}

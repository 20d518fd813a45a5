name: demo
version: 1
description: Needs no data directory, no weights and no network
tasks:
  - task: indian-pines
    tracks: [frozen]
    methods: [source-only, standardize, adabn, coral, spl, dann, deep-coral, mcc, cbst]
  - task: indian-pines
    tracks: [finetune]
    methods: [source-only, standardize, adabn, dann, mcc, cbst]
  - task: indian-pines-resensed
    tracks: [frozen]
    methods: [source-only, target-only, standardize, adabn, coral, spl, dann, deep-coral, mcc, cbst]
  - task: indian-pines-resensed
    tracks: [finetune]
    methods: [source-only, target-only, standardize, adabn, dann, mcc, cbst]

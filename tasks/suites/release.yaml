name: release
version: 2
description: The runs of releases 1.0 and 1.1, on the current task versions. Needs GEOSHIFT_DATA
tasks:
  - task: scenes-small
    tracks: [frozen]
  - task: indian-pines
    tracks: [frozen]
    methods: &shared
      [source-only, target-only, standardize, adabn, auto, coral, tca, sa, spl,
       dann, dan, deep-coral, cdan, mcc, cbst, mean-teacher, atdoc]
  - {task: indian-pines, tracks: [svm]}
  - task: indian-pines
    tracks: [finetune]
    methods:
      [source-only, standardize, adabn, dann, dan, deep-coral, cdan, mcc, cbst, mean-teacher, fixmatch]
  - {task: indian-pines-resensed, tracks: [frozen], methods: *shared}
  - task: indian-pines-resensed
    tracks: [finetune]
    methods: [source-only, target-only, standardize, adabn, dann, mcc, cbst]
  - task: indian-pines-open
    tracks: [frozen]
    methods: [source-only, adabn, dann, mcc, osbp, sta, damc, uadal, mts, wgdt, uan, ovanet]
  - task: buildings-small
    methods: [source-only, target-only, rhm, dann, mean-teacher, dacs, dcan]
  - task: change-small
    methods: [source-only, target-only, cva, rhm, dann, mean-teacher, dcan]
  - task: dehaze-small
    methods: [source-only, target-only, identity, dann, mean-teacher]
  - task: ships-small
    methods: [source-only, target-only, rhm, dann, mean-teacher, dcan]
  - task: scenes-small
    tracks: [finetune]
    methods:
      [source-only, target-only, adabn, rhm, fda, histogram-matching, cyclegan,
       dann, dan, cdan, deep-coral, mcc, mdd, cbst, fixmatch, mean-teacher, tent,
       fcan, jprnet, match-dann-cbst]
  - task: scenes-open-small
    tracks: [frozen]
    methods: [source-only, dann, osbp, sta, damc, uadal, mts, wgdt, uan, ovanet]
  - task: scenes-partial-small
    tracks: [frozen]
    methods: [source-only, target-only, dann, pada, san, iwan]
  - task: scenes-universal-small
    tracks: [frozen]
    methods: [source-only, dann, uan, ovanet]
  - task: scenes-multi-small
    tracks: [frozen]
    methods: [source-only, target-only, dann, mb-net, m3sda, dctn, mcsn, mme-fusion, amda, simpal]
  - task: scenes-multi-target-small
    tracks: [frozen]
    methods: [source-only, target-only, dann, amean, tsan]
  - task: scenes-generalization-small
    tracks: [frozen]
    methods: [source-only, target-only, amda, mmd-drcn]
  - task: scenes-source-free-small
    tracks: [frozen]
    methods: [source-only, target-only, adabn, tent, shot]
  - task: scenes-test-time-small
    tracks: [frozen]
    methods: [source-only, target-only, adabn, tent]
  - {task: coffee, tracks: [frozen], methods: *shared}
  - {task: lcz-hong-kong, tracks: [frozen], methods: *shared}
  - task: office-caltech
    tracks: [frozen]
    methods:
      [source-only, target-only, standardize, adabn, auto, coral, tca, sa, spl,
       dann, dan, deep-coral, cdan, mcc, cbst, mean-teacher, atdoc,
       pca, jda, tjm, gfk, jgsa, linear-ot, entropic-ot, kmm, capls]

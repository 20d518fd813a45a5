name: match-dann-cbst
description: Match histograms, align features, then self-train.
stages:
  - method: histogram-matching
  - {method: dann, options: {weight: 0.3}}
  - {method: cbst, share: 0.25}

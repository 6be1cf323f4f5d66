# The features of the prescription itself are the task's own, and follow these.
features:
  - patient: [age, sex, setting, hours_in_hospital]
  - {scores: [news2, sofa], window: [24h, 48h..24h]}

  - values: [temperature, heart_rate, respiratory_rate, sbp, spo2]
    window: 48h
    take: [last, slope, intercept]
  - {values: [temperature, heart_rate, respiratory_rate], window: 24h, take: over}
  - {values: [crp, wbc, neutrophils, procalcitonin, creatinine], window: 5d, take: [last, slope]}
  - {values: [lactate, fio2], window: 48h, take: last}

  - {cultures: [blood, any], window: 7d, take: [count, hours_since]}
  - {cultures: [blood, any], grew: [pathogen, none], window: 7d, take: count}
  - {cultures: blood, grew: pathogen, window: 90d, take: hours_since}
  - {susceptibilities: any, result: [S, R], window: 7d}

models:
  trees: {kind: boosted-trees}
  forest: {kind: random-forest}

# The paper's training period overlapped its prospective one. Here a date lies between them.
validation: {by: date, folds: 5, metric: auroc}

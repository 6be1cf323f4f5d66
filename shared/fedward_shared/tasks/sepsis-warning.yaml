features:
  - patient: [age, sex, hours_in_hospital, hours_in_icu, hours_before_icu]
  - values: [heart_rate, spo2, temperature, sbp, map, dbp, respiratory_rate]
    window: admission
    take: [last, hours_since]
  - values: [heart_rate, spo2, temperature, sbp, map, dbp, respiratory_rate]
    window: 12h
    take: [min, max, mean]
  - values: [fio2, ph, paco2, lactate, wbc, platelets, creatinine, urea_nitrogen, bilirubin, glucose]
    window: admission
    take: [last, hours_since, count]
  - scores: [qsofa, sirs, sofa, news2, shock_index]
models:
  trees: {kind: boosted-trees}

# Chosen on the PhysioNet 2019 patients outside the test split of seed 0. No feature looks at cultures or
# antibacterials: they are half of the Sepsis-3 label, and a warning that follows them comes too late.
features:
  - patient: [age, sex, hours_in_hospital, hours_in_icu, hours_before_icu]
  - ward: [MICU, SICU]

  - values: &vital_signs [heart_rate, spo2, temperature, sbp, map, dbp, respiratory_rate]
    window: admission
    take: [last, hours_since, count, first, min, max, mean, sd, last_change, deviation]
  - {values: *vital_signs, window: 2h, take: mean}
  - {values: *vital_signs, window: 6h, take: [min, max, mean]}
  - {values: *vital_signs, window: 12h, take: [sd, deviation, slope, count]}
  - {values: *vital_signs, window: 24h, take: [min, max, mean, sd, slope, count]}
  - {values: *vital_signs, window: 48h, take: [mean, slope]}

  - values: &often_measured
      [fio2, ph, paco2, sao2, base_excess, bicarbonate, lactate, glucose, potassium, calcium, magnesium, phosphate,
       urea_nitrogen, creatinine, haemoglobin, wbc, platelets, aptt]
    window: admission
    take: [last, hours_since, count, last_change]
  - values: [etco2, chloride, ast, alkaline_phosphatase, bilirubin, troponin_i, haematocrit, fibrinogen, crp]
    window: admission
    take: [last, hours_since]
  - {values: [gcs, procalcitonin, neutrophils], window: admission, take: last}
  - {values: [fio2, lactate, wbc, urea_nitrogen, creatinine, phosphate], window: admission, take: [max, change]}
  - values: [ph, paco2, bicarbonate, platelets, haemoglobin, calcium, glucose, potassium, wbc, urea_nitrogen]
    window: admission
    take: min
  - {values: [fio2, lactate, wbc, paco2], window: 12h, take: max}
  - {values: [heart_rate/map, urea_nitrogen/creatinine, spo2/fio2], window: admission, take: last}

  # Staff test the patients that worry them.
  - {values: [fio2, paco2, lactate, etco2], window: [6h, 24h], take: count}
  - {values: [ph, wbc, glucose, sao2, aptt, phosphate, haematocrit], window: 24h, take: count}
  - {measurements: *often_measured, name: tests, window: [3h, 12h, admission]}
  - {measurements: *vital_signs, name: vital_signs, window: [3h, 12h]}

  - {scores: [qsofa, sirs, sofa, news2, shock_index], window: [3h, 24h]}

models:
  # Many small steps on few columns each average out the privacy noise.
  trees:
    kind: boosted-trees
    trees: 1500
    depth: 8
    learning_rate: 0.012
    bins: 64
    column_sample: 0.06
    min_child_weight: 40

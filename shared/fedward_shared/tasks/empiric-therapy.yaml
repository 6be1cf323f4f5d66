# The paper's covariates. The focus of infection is the task's own feature, and follows these.
features:
  - patient: [age, sex, hours_in_hospital]
  - values: [heart_rate, map, temperature, fio2, pao2, wbc, platelets, crp, creatinine, lactate, glucose, bilirubin]
    window: 24h
  - {values: ventilated, window: 24h, take: max, fill: normal}
  - {values: dialysis, window: 7d, take: max, fill: normal}

  # What its physicians said that they weigh, and its data lacked.
  - {scores: sofa}
  - {susceptibilities: [any, cephalosporin_3], window: 1y}
  - {prescriptions: any, window: 180d}
  - {stays: hospital, window: 1y}

models:
  two-step: {kind: two-step}
  commonest: {kind: commonest}

preparation: {pool_classes_under: 20}

# A broad start for any question about an inpatient.
features:
  - patient: [age, sex, urgent, setting, hours_in_hospital, hours_in_icu]
  - {stays: [hospital, icu], window: 1y, take: count}
  - {values: [temperature, heart_rate, respiratory_rate, sbp, spo2, gcs], window: 24h, take: [last, min, max]}
  - values:
      [crp, wbc, platelets, haemoglobin, creatinine, urea_nitrogen, sodium, potassium, glucose, bilirubin, albumin,
       lactate]
    window: 7d
    take: [last, last_change]
  - {cultures: [blood, any], grew: [pathogen, none], window: 90d, take: count}
  - {prescriptions: any, state: running}
  - diagnoses:
      [infection, diabetes, cancer, heart_failure, chronic_lung_disease, chronic_kidney_disease, chronic_liver_disease,
       immunodeficiency]

models:
  trees: {kind: boosted-trees}

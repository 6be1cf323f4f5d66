features:
  - patient: [age, sex, urgent, setting, hours_in_hospital, hours_in_icu]
  - {stays: [hospital, icu], window: [30d, all], take: [count, hours]}
  - {stays: hospital, take: hours_since}

  - values: &laboratory [crp, wbc, platelets, creatinine, bilirubin, lactate]
    window: 30d
    take: [last, hours_since, last_change]
  - {values: [neutrophils, lymphocytes, procalcitonin, albumin, urea_nitrogen, haemoglobin, ph, pao2], window: 7d}
  - {values: [temperature, heart_rate, respiratory_rate, sbp], window: 24h, take: [last, max]}

  - {cultures: [blood, urine, respiratory, wound, csf, stool, other], grew: [pathogen, none, contaminant]}
  - {cultures: [blood, any], grew: pathogen, take: hours_since}
  - {cultures: blood, window: 7d, take: [count, hours_since]}

  # Codes come from stays that have ended, so they cannot name the infection that is being predicted.
  - diagnoses:
      [sepsis, infection, organ_dysfunction, diabetes, cancer, heart_failure, chronic_lung_disease,
       chronic_kidney_disease, chronic_liver_disease, immunodeficiency,
       chapter_infectious, chapter_neoplasms, chapter_blood, chapter_endocrine, chapter_mental, chapter_nervous,
       chapter_eye_and_ear, chapter_circulatory, chapter_respiratory, chapter_digestive, chapter_skin,
       chapter_musculoskeletal, chapter_genitourinary, chapter_pregnancy, chapter_congenital, chapter_symptoms,
       chapter_injury, chapter_external_causes, chapter_health_status]
    window: [30d, all]
  - procedures:
      [any, surgical, central_line, urinary_catheter, ventilation, dialysis, chemotherapy, endoscopy, transplant,
       abdominal_surgery]
    window: [30d, all]

# The last days on which anything happened, however long ago.
sequence:
  sequence: *laboratory
  events: [{cultures: any, grew: [pathogen, none]}, {stays: [hospital, icu]}, {diagnoses: infection}, {procedures: any}]
  step: 1d
  steps: 12
  skip_empty: true
  mask: false

preparation: {anomaly_score: true}
validation: {by: date}

models:
  trees: {kind: boosted-trees}

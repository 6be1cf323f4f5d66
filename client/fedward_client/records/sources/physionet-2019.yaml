# The PhysioNet/Computing in Cardiology Challenge 2019: a folder with one .psv file a patient, and one line an hour.
# The files have no dates, so every ICU stay starts on 2000-01-01. The line with ICULOS k is the hour that ends k hours
# later: its values are known from that hour's start, and its prediction is made at that hour's end.
format: 1

inputs:
  files:
    files: ["**/*.psv"]
    columns: [filename, ICULOS]
    optional_columns: [
      HR, O2Sat, Temp, SBP, MAP, DBP, Resp, EtCO2, BaseExcess, HCO3, FiO2, pH, PaCO2, SaO2, AST, BUN, Alkalinephos,
      Calcium, Chloride, Creatinine, Bilirubin_direct, Glucose, Lactate, Magnesium, Phosphate, Potassium,
      Bilirubin_total, TroponinI, Hct, Hgb, PTT, WBC, Fibrinogen, Platelets,
      Age, Gender, Unit1, Unit2, HospAdmTime, SepsisLabel]

helpers:
  after_admission: >
    CREATE TEMP MACRO after_admission(hours) AS TIMESTAMP '2000-01-01' + to_microseconds((hours * 3.6e9)::BIGINT)
  as_number: CREATE TEMP MACRO as_number(text) AS nullif(try_cast(replace(text, ',', '.') AS DOUBLE), 'NaN'::DOUBLE)
  lines: >
    CREATE TEMP TABLE lines AS
    SELECT parse_filename(filename, true) AS patient, hash(filename) AS file, as_number(ICULOS) AS hour,
      nullif(COLUMNS(* EXCLUDE (filename, ICULOS)), 'NaN')
    FROM files
  admissions: >
    CREATE TEMP TABLE admissions AS
    SELECT patient, min(hour) AS first_hour, arg_min(Age, hour) AS age, arg_min(as_number(Gender), hour) AS gender,
      CASE WHEN arg_min(as_number(Unit1), hour) = 1 THEN 'MICU' WHEN arg_min(as_number(Unit2), hour) = 1 THEN 'SICU' END AS ward,
      arg_min(as_number(HospAdmTime), hour) AS admitted, count(SepsisLabel) AS labels,
      min(hour) FILTER (as_number(SepsisLabel) = 1) AS first_positive,
      max(hour) FILTER (as_number(SepsisLabel) = 0) AS last_negative,
      count(*) FILTER (as_number(SepsisLabel) IN (0, 1)) = count(*) AS all_labelled, min(file) <> max(file) AS namesakes
    FROM lines GROUP BY patient

tables:
  patients: >
    SELECT patient, CASE gender WHEN 0 THEN 'female' WHEN 1 THEN 'male' ELSE gender::VARCHAR END AS sex,
      age, after_admission(0) AS age_at, CASE WHEN namesakes THEN 'two files have one name' END AS set_aside
    FROM admissions
  # A stay has no end here, because its length gives its label away. HospAdmTime is known from the first line on, even
  # where it lies after the ICU admission.
  stays: >
    SELECT patient, 'icu' AS stay, 'icu' AS kind, after_admission(0) AS time, after_admission(0) AS known, ward
    FROM admissions
    UNION ALL
    SELECT patient, 'hospital', 'hospital', after_admission(admitted), after_admission(least(admitted, 0)), NULL
    FROM admissions
  # SepsisLabel is 1 from six hours before the onset, so the onset can lie after the last line.
  observations: >
    SELECT patient, after_admission(hour - 1) AS time, time AS known, code, value, NULL AS set_aside
    FROM lines UNPIVOT (
      value FOR code IN (COLUMNS(* EXCLUDE (patient, file, hour, Age, Gender, Unit1, Unit2, HospAdmTime, SepsisLabel))))
    UNION ALL
    SELECT patient, after_admission(hour), after_admission(hour), 'scored_hour', '1', NULL FROM lines
    UNION ALL
    SELECT patient, after_admission(coalesce(first_positive + 6, 0)) AS time, time, 'sepsis_onset',
      CASE WHEN first_positive IS NULL THEN '0' ELSE '1' END,
      CASE WHEN NOT all_labelled OR last_negative > first_positive THEN 'labels that are not 0s and then 1s' END
    FROM admissions WHERE labels > 0

# The challenge prints other units for FiO2, Lactate, Magnesium, WBC and Platelets than its files hold.
codes:
  HR: {concept: heart_rate, unit: "/min"}
  O2Sat: {concept: spo2, unit: "%"}
  Temp: {concept: temperature, unit: "Cel"}
  SBP: {concept: sbp, unit: "mm[Hg]"}
  MAP: {concept: map, unit: "mm[Hg]"}
  DBP: {concept: dbp, unit: "mm[Hg]"}
  Resp: {concept: respiratory_rate, unit: "/min"}
  EtCO2: {concept: etco2, unit: "mm[Hg]"}
  BaseExcess: {concept: base_excess, unit: "mmol/L"}
  HCO3: {concept: bicarbonate, unit: "mmol/L"}
  FiO2: {concept: fio2, unit: "1"}
  pH: {concept: ph, unit: "[pH]"}
  PaCO2: {concept: paco2, unit: "mm[Hg]"}
  SaO2: {concept: sao2, unit: "%"}
  AST: {concept: ast, unit: "U/L"}
  BUN: {concept: urea_nitrogen, unit: "mg/dL"}
  Alkalinephos: {concept: alkaline_phosphatase, unit: "U/L"}
  Calcium: {concept: calcium, unit: "mg/dL"}
  Chloride: {concept: chloride, unit: "mmol/L"}
  Creatinine: {concept: creatinine, unit: "mg/dL"}
  Bilirubin_direct: {concept: bilirubin_direct, unit: "mg/dL"}
  Glucose: {concept: glucose, unit: "mg/dL"}
  Lactate: {concept: lactate, unit: "mmol/L"}
  Magnesium: {concept: magnesium, unit: "mg/dL"}
  Phosphate: {concept: phosphate, unit: "mg/dL"}
  Potassium: {concept: potassium, unit: "mmol/L"}
  Bilirubin_total: {concept: bilirubin, unit: "mg/dL"}
  TroponinI: {concept: troponin_i, unit: "ng/mL"}
  Hct: {concept: haematocrit, unit: "%"}
  Hgb: {concept: haemoglobin, unit: "g/dL"}
  PTT: {concept: aptt, unit: "s"}
  WBC: {concept: wbc, unit: "10*9/L"}
  Fibrinogen: {concept: fibrinogen, unit: "mg/dL"}
  Platelets: {concept: platelets, unit: "10*9/L"}

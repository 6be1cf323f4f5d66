# Worklists with their decision column filled in. The key `worklists` of any source adds this one.
format: 1

inputs:
  worklists:
    files: ["**/*.csv", "**/*.xlsx"]
    columns: [patient, time, decision]
    optional_columns: [prescription, patient_as_text, prescription_as_text]
    optional: true

helpers:
  # A worklist puts an apostrophe before what a spreadsheet would take for a formula.
  # It also repeats, as `id 007`, an id that a spreadsheet would save as another number.
  typed: |
    CREATE TEMP MACRO typed(cell, kept) AS CASE
      WHEN kept IS NOT NULL AND (cell::VARCHAR ILIKE '%E+%'
        OR abs(try_cast(cell AS DOUBLE) - try_cast(substr(kept::VARCHAR, 4) AS DOUBLE)) <= 1e-14 * try_cast(cell AS DOUBLE))
      THEN substr(kept::VARCHAR, 4) ELSE regexp_replace(cell::VARCHAR, '^''([=+@-])', '\1') END

tables:
  # A site that names no time zone has its times read as UTC, and its worklists say so.
  reviews: |
    SELECT typed(patient, patient_as_text) AS patient, typed(prescription, prescription_as_text) AS prescription,
      decision,
      if(current_setting('TimeZone') = 'UTC', regexp_replace(time::VARCHAR, '(Z|\+00:?00)$', ''), time::VARCHAR) AS time,
      CASE WHEN coalesce(trim(decision), '') = '' THEN 'not reviewed' END AS set_aside
    FROM worklists

# Worklists with their decision column filled in. The key `worklists` of any source adds this one.
format: 1

inputs:
  worklists:
    files: ["**/*.csv", "**/*.xlsx"]
    columns: [patient, time, decision]
    optional_columns: [prescription]
    optional: true

helpers:
  # A worklist puts an apostrophe before what a spreadsheet would take for a formula.
  typed: CREATE TEMP MACRO typed(cell) AS regexp_replace(cell::VARCHAR, '^''([=+@-])', '\1')

tables:
  # A site that names no time zone has its times read as UTC, and its worklists say so.
  reviews: |
    SELECT typed(patient) AS patient, typed(prescription) AS prescription, decision,
      if(current_setting('TimeZone') = 'UTC', regexp_replace(time::VARCHAR, '(Z|\+00:?00)$', ''), time::VARCHAR) AS time,
      CASE WHEN coalesce(trim(decision), '') = '' THEN 'not reviewed' END AS set_aside
    FROM worklists

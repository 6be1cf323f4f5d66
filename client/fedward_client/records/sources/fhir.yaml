# FHIR R4 as Bulk Data exports it: a resource a line, in any number of files, whatever their names.
format: 1
include: parts/spells.yaml

inputs:
  lines:
    files: ["**/*.ndjson*", "**/*.jsonl*"]

helpers:
  # Parse a resource once, into the fields that a shape names. Capitals in a shape stand for FHIR's data types.
  shaped: |
    CREATE TEMP MACRO shaped(resource, shape) AS from_json(resource, shape
      .replace('VALUE', '"code": CONCEPT, "interpretation": [CONCEPT], "valueQuantity": QUANTITY, "valueInteger": TEXT,
        "valueBoolean": "BOOLEAN", "valueString": TEXT, "valueCodeableConcept": CONCEPT')
      .replace('CONCEPT', '{"text": TEXT, "coding": [CODING]}')
      .replace('CODING', '{"system": TEXT, "code": TEXT, "display": TEXT}')
      .replace('QUANTITY', '{"value": TEXT, "comparator": TEXT, "code": TEXT, "unit": TEXT, "system": TEXT}')
      .replace('PERIOD', '{"start": TEXT, "end": TEXT}')
      .replace('LINK', '{"reference": TEXT, "display": TEXT}')
      .replace('TEXT', '"VARCHAR"'))
  # The id in Patient/1, https://host/fhir/Patient/1/_history/2 or urn:uuid:1.
  target: |
    CREATE TEMP MACRO target(link) AS regexp_extract(regexp_replace(link.reference, '/_history/.*', ''), '[^/:]*$')
  coding_in: |
    CREATE TEMP MACRO coding_in(concept, systems) AS
      list_filter(concept.coding, lambda one: regexp_matches(one.system, systems))[1]
  name_of: |
    CREATE TEMP MACRO name_of(concept) AS coalesce(
      list_filter(concept.coding, lambda one: one.display IS NOT NULL)[1].display, concept.text, concept.coding[1].code)
  has_code: |
    CREATE TEMP MACRO has_code(concepts, codes) AS
      len(list_filter(flatten([concept.coding FOR concept IN concepts]),
        lambda one: list_contains(codes, one.code))) > 0
  # For putting times in order. A day stands for its end.
  latest: |
    CREATE TEMP MACRO latest(moment) AS
      TRY_CAST(moment AS TIMESTAMPTZ) + INTERVAL (if(length(moment) = 10, 24, 0)) HOUR
  later: CREATE TEMP MACRO later(one, other) AS if(latest(other) > latest(one), other, coalesce(one, other))
  withdrawn: |
    CREATE TEMP MACRO withdrawn(status) AS
      CASE WHEN status IN ('entered-in-error', 'cancelled', 'refuted', 'not-done', 'draft', 'planned', 'preparation')
        THEN 'status ' || status END

  # Some servers write a Bundle a line.
  entries: |
    SELECT unnest(CASE WHEN NOT contains(json, '"Bundle"') THEN [json]
      WHEN (json ->> 'resourceType') = 'Bundle' THEN json_extract(json, '$.entry[*].resource') ELSE [json] END) AS json
    FROM lines

  # Exports that overlap hold a resource twice. The newer version stands.
  resources: |
    CREATE TEMP TABLE resources AS
    SELECT head.resourceType AS type, coalesce(head.id, md5(json)) AS id, json
    FROM (SELECT json, shaped(json, '{"resourceType": TEXT, "id": TEXT, "meta": {"lastUpdated": TEXT}}') AS head
      FROM entries)
    QUALIFY row_number() OVER (
      PARTITION BY head.resourceType, coalesce(head.id, md5(json))
      ORDER BY latest(head.meta.lastUpdated) DESC, json) = 1

  intensive: |
    CREATE TEMP MACRO intensive(words) AS
      coalesce(regexp_matches(words::VARCHAR, '(?i)\b([a-z]{0,2}icu|ccu)\b|intensiv|critical care|coronary care'),
        false)

  # FHIR has no class for intensive care, so the type tells. MIMIC-IV on FHIR tells the kind by the identifier's system.
  encounters: |
    CREATE TEMP TABLE encounters AS
    WITH parsed AS (
      SELECT id, shaped(json, '{"status": TEXT, "class": CODING, "type": [CONCEPT], "serviceType": CONCEPT,
        "priority": CONCEPT, "subject": LINK, "period": PERIOD, "partOf": LINK, "identifier": [{"system": TEXT}],
        "hospitalization": {"dischargeDisposition": CONCEPT}, "diagnosis": [{"condition": LINK}],
        "location": [{"location": LINK, "status": TEXT, "period": PERIOD}]}') AS it
      FROM resources WHERE type = 'Encounter')
    SELECT id, target(it.subject) AS patient, target(it.partOf) AS parent, it.period.start AS began,
      CASE WHEN coalesce(it.status, '') NOT IN ('arrived', 'triaged', 'in-progress', 'onleave') THEN it.period."end" END
        AS ended,
      CASE
        WHEN it.identifier::VARCHAR LIKE '%/encounter-hosp%' THEN 'hospital'
        WHEN it.identifier::VARCHAR LIKE '%/encounter-icu%' THEN 'icu'
        WHEN it.class.code = 'EMER' THEN 'emergency'
        WHEN it.class.code IN ('IMP', 'ACUTE', 'NONAC', 'OBSENC', 'SS') THEN CASE
          WHEN parent IS NULL THEN 'hospital'
          WHEN intensive([it.serviceType] || coalesce(it.type, [])) THEN 'icu'
          ELSE 'ward' END END AS kind,
      kind = 'hospital' AND intensive([it.serviceType] || coalesce(it.type, []))
        AND it.location IS NULL AS wholly_intensive,
      CASE WHEN has_code([it.priority], ['EM', 'UR', 'A', 'S']) THEN true
        WHEN has_code([it.priority], ['EL', 'R']) THEN false END AS urgent,
      name_of(it.serviceType) AS service, it.location AS places, it.diagnosis AS diagnoses,
      withdrawn(it.status) AS set_aside
    FROM parsed

  places: |
    CREATE TEMP TABLE places AS
    SELECT encounters.id, patient, kind AS within, position, coalesce(place.period.start, began) AS began_there,
      coalesce(place.period."end", ended) AS ended_there, coalesce(json ->> 'name', place.location.display) AS ward,
      CASE WHEN intensive(concat_ws(' ', ward, json ->> 'type')) THEN 'icu'
        WHEN regexp_matches(concat_ws(' ', ward, json ->> 'type'), '"ER"|(?i:emergency)') THEN 'emergency'
        ELSE 'ward' END AS part
    FROM (SELECT *, unnest(places) AS place, generate_subscripts(places, 1) AS position FROM encounters) encounters
    LEFT JOIN (FROM resources WHERE type = 'Location') locations ON locations.id = target(place.location)
    WHERE set_aside IS NULL AND coalesce(place.status, '') NOT IN ('planned', 'reserved')

  # The stay that each encounter belongs to: itself, or the last of the encounters that it is part of.
  admissions: |
    CREATE TEMP TABLE admissions AS
    WITH RECURSIVE upwards AS (
      SELECT id AS encounter, id AS stay, parent, ended, kind, 0 AS steps FROM encounters
      UNION ALL
      SELECT encounter, whole.id, whole.parent, whole.ended, whole.kind, steps + 1
      FROM upwards JOIN encounters whole ON whole.id = upwards.parent WHERE steps < 5)
    SELECT DISTINCT ON (encounter) encounter, stay, ended AS discharged, kind IS NOT NULL AND ended IS NULL AS ongoing
    FROM upwards ORDER BY steps DESC

  specimens: |
    SELECT id, name_of(it.type) AS sample,
      coalesce(it.collection.collectedDateTime, it.collection.collectedPeriod.start) AS drawn
    FROM (
      SELECT id, shaped(json, '{"type": CONCEPT, "collection": {"collectedDateTime": TEXT, "collectedPeriod": PERIOD}}')
        AS it
      FROM resources WHERE type = 'Specimen')

  # What a report says of its results, for those that do not say it themselves.
  reported: |
    SELECT DISTINCT ON (id) * FROM (
      SELECT target(unnest(it.result)) AS id, it.issued AS report_issued, target(it.specimen[1]) AS report_specimen,
        coalesce(it.effectiveDateTime, it.effectivePeriod."end", it.effectivePeriod.start) AS report_time,
        it.status AS report_status
      FROM (
        SELECT shaped(json, '{"status": TEXT, "result": [LINK], "specimen": [LINK], "issued": TEXT,
          "effectiveDateTime": TEXT, "effectivePeriod": PERIOD}') AS it
        FROM resources WHERE type = 'DiagnosticReport'))
    ORDER BY withdrawn(report_status) NULLS FIRST, latest(report_issued) DESC

  # A row for each Observation (part 0) and for each of its components.
  findings: |
    CREATE TEMP TABLE findings AS
    WITH parsed AS (
      SELECT id, shaped(json, '{VALUE, "component": [{VALUE}], "status": TEXT, "category": [CONCEPT], "subject": LINK,
        "specimen": LINK, "hasMember": [LINK], "derivedFrom": [LINK], "issued": TEXT, "effectiveDateTime": TEXT,
        "effectiveInstant": TEXT, "effectivePeriod": PERIOD, "effectiveTiming": {"event": [TEXT]},
        "dataAbsentReason": CONCEPT, "meta": {"lastUpdated": TEXT}}') AS it
      FROM resources WHERE type = 'Observation'),
    parts AS (
      SELECT id, it, unnest(range(1 + coalesce(len(it.component), 0))) AS part,
        unnest([{code: it.code, interpretation: it.interpretation, valueQuantity: it.valueQuantity,
          valueInteger: it.valueInteger, valueBoolean: it.valueBoolean, valueString: it.valueString,
          valueCodeableConcept: it.valueCodeableConcept}] || coalesce(it.component, [])) AS own
      FROM parsed)
    SELECT parts.id, part, target(it.subject) AS patient, specimens.id AS specimen, sample, drawn,
      coalesce(it.effectiveDateTime, it.effectiveInstant, it.effectivePeriod."end", it.effectivePeriod.start,
        it.effectiveTiming.event[1], drawn, report_time) AS time,
      coalesce(it.issued, report_issued, CASE WHEN it.status IN ('corrected', 'amended') THEN it.meta.lastUpdated END)
        AS known,
      it.status, it.dataAbsentReason IS NOT NULL AS absent, has_code(own.interpretation, ['POS', 'DET']) AS positive,
      -- FHIR's profile for vital signs asks for 2708-6, which is otherwise a blood gas, on pulse oximetry too.
      CASE WHEN has_code([own.code], ['59408-5'])
        OR has_code([own.code], ['2708-6']) AND has_code(it.category, ['vital-signs']) THEN '59408-5'
        ELSE coalesce(
          list_filter(own.code.coding,
            lambda one: list_contains(getvariable('mapped_codes')::VARCHAR[], one.code))[1].code,
          coding_in(own.code, 'loinc').code, own.code.coding[1].code, own.code.text) END AS code,
      name_of(own.code) AS label, own.code.coding[1].system AS system,
      coalesce(own.valueString, name_of(own.valueCodeableConcept)) AS answer,
      coalesce(coalesce(own.valueQuantity.comparator, '') || own.valueQuantity.value, own.valueInteger,
        own.valueBoolean::INTEGER::VARCHAR) AS amount,
      CASE WHEN own.valueQuantity.system LIKE '%unitsofmeasure%'
        THEN coalesce(own.valueQuantity.code, own.valueQuantity.unit)
        ELSE coalesce(own.valueQuantity.unit, own.valueQuantity.code) END AS unit,
      -- MIMIC-IV on FHIR writes I as IND, which elsewhere means indeterminate.
      coalesce(
        list_filter(flatten([one.coding FOR one IN coalesce(own.interpretation, []) || [own.valueCodeableConcept]]),
          lambda one: one.code IN ('S', 'I', 'R', 'SDD', 'NS'))[1].code,
        CASE WHEN system LIKE '%mimic-microbiology-antibiotic' AND has_code([own.valueCodeableConcept], ['IND'])
          THEN 'I'
          WHEN regexp_full_match(answer, '(?i)S|I|R|sensitive|susceptible|intermediate|resistant')
            THEN answer END) AS result,
      CASE
        WHEN result IS NOT NULL THEN 'susceptibility'
        WHEN amount IS NULL AND (system LIKE '%mimic-microbiology-%'
          OR regexp_matches(label, '(?i)[ck]ultur(e|es|a|en)?\b|(bacteria|fungus|organism) identified')
          OR has_code([own.code], ['600-7', '17928-3', '17934-1', '630-4', '624-7', '606-4', '6462-6', '625-4',
            '6463-4', '634-6', '11475-1'])) THEN 'culture'
        WHEN part = 0 AND amount IS NULL AND answer IS NULL
          AND coalesce(it.component IS NOT NULL OR it.hasMember IS NOT NULL, false)
          THEN 'panel'
        ELSE 'observation' END AS role,
      CASE WHEN part = 0 THEN [target(one) FOR one IN it.hasMember] END AS members,
      CASE WHEN part = 0 THEN [target(one) FOR one IN it.derivedFrom] END AS origins,
      coalesce(withdrawn(it.status), withdrawn(report_status)) AS set_aside
    FROM parts
    LEFT JOIN reported ON reported.id = parts.id
    LEFT JOIN specimens ON specimens.id = coalesce(target(it.specimen), report_specimen)

  # Every observation above another, through hasMember or derivedFrom: a culture, its isolate, a panel, a drug.
  ancestry: |
    CREATE TEMP TABLE ancestry AS
    WITH RECURSIVE links AS (
      SELECT unnest(members) AS id, findings.id AS above FROM findings
      UNION SELECT id, unnest(origins) FROM findings),
    upwards AS (
      SELECT DISTINCT id, id AS above, 0 AS steps FROM findings WHERE role IN ('culture', 'susceptibility')
      UNION
      SELECT upwards.id, links.above, steps + 1 FROM upwards JOIN links ON links.id = upwards.above WHERE steps < 4)
    FROM upwards

  # An organism is a test's value. MIMIC-IV on FHIR has it as the code, and a comment as the test's value.
  isolates: |
    CREATE TEMP TABLE isolates AS
    WITH tests AS (FROM findings WHERE role = 'culture')
    SELECT DISTINCT ON (own.id, own.part) own.id, own.part, own.patient,
      coalesce(whole.drawn, own.drawn, whole.time, own.time) AS time, coalesce(own.known, whole.known) AS known,
      coalesce(whole.specimen, own.specimen, concat_ws(' ', whole.patient, whole.time, whole.code)) AS culture,
      coalesce(whole.sample, own.sample, whole.label) AS specimen,
      CASE
        WHEN own.system LIKE '%mimic-microbiology-organism' THEN own.label
        WHEN own.system LIKE '%mimic-microbiology-test' THEN NULL
        WHEN own.answer IS NULL AND own.positive THEN 'other'
        WHEN NOT regexp_matches(own.answer, '(?i)^no |^negative|^([^ ,;]+ ){0,2}not (detected|isolated)|^absent')
          THEN own.answer END AS organism,
      coalesce(own.set_aside, whole.set_aside,
        CASE WHEN organism = 'CANCELLED' THEN 'status cancelled' END) AS set_aside,
      CASE WHEN organism IS NULL AND (own.status = 'registered' OR own.answer IS NULL AND own.members IS NULL
        AND (own.absent OR own.status = 'preliminary')) THEN 'preliminary' END AS status
    FROM tests own JOIN ancestry USING (id) JOIN tests whole ON whole.id = above
    ORDER BY steps DESC, whole.part

  # An ATC code names a drug in any language. MIMIC-IV on FHIR keeps the name among the identifiers.
  drug_name: |
    CREATE TEMP MACRO drug_name(concept) AS
      coalesce(coding_in(concept, '(?i)atc').code, name_of(concept))
  medications: |
    CREATE TEMP TABLE medications AS
    WITH held AS (
      SELECT id, json FROM resources WHERE type = 'Medication'
      UNION ALL
      SELECT id || '#' || (inner_one ->> 'id'), inner_one
      FROM (SELECT id, unnest(json_extract(json, '$.contained[*]')) AS inner_one FROM resources
        WHERE type LIKE 'Medication_%')),
    named AS (
      SELECT id, it.ingredient AS ingredients,
        coalesce(list_filter(it.identifier, lambda one: one.system LIKE '%medication-name')[1].value,
          drug_name(it.code)) AS drug
      FROM (
        SELECT id, shaped(json, '{"code": CONCEPT, "identifier": [{"system": TEXT, "value": TEXT}],
          "ingredient": [{"itemCodeableConcept": CONCEPT, "itemReference": LINK}]}') AS it
        FROM held))
    SELECT id, drug FROM named WHERE drug IS NOT NULL
    UNION
    SELECT mixes.id, coalesce(named.drug, drug_name(ingredient.itemCodeableConcept))
    FROM (SELECT id, unnest(ingredients) AS ingredient FROM named WHERE drug IS NULL) mixes
    LEFT JOIN named ON named.id = target(ingredient.itemReference)

  orders: |
    SELECT id, type = 'MedicationAdministration' AS given, shaped(json, '{"status": TEXT, "intent": TEXT,
      "doNotPerform": "BOOLEAN", "subject": LINK, "encounter": LINK, "context": LINK, "authoredOn": TEXT,
      "medicationCodeableConcept": CONCEPT, "medicationReference": LINK, "reasonCode": [CONCEPT],
      "dispenseRequest": {"validityPeriod": PERIOD}, "effectiveDateTime": TEXT, "effectivePeriod": PERIOD,
      "request": LINK, "dosage": {"route": CONCEPT, "dose": QUANTITY, "rateQuantity": QUANTITY},
      "dosageInstruction": [{"route": CONCEPT, "doseAndRate": [{"doseQuantity": QUANTITY}],
        "timing": {"event": [TEXT], "repeat": {"boundsPeriod": PERIOD, "count": TEXT}}}]}') AS it
    FROM resources WHERE type IN ('MedicationRequest', 'MedicationAdministration')

  # A condition may name its encounter, or be named by it.
  conditions: |
    SELECT conditions.id, it, coalesce(target(it.encounter), named_by) AS encounter
    FROM (
      SELECT id, shaped(json, '{"code": CONCEPT, "subject": LINK, "encounter": LINK, "verificationStatus": CONCEPT,
        "recordedDate": TEXT, "onsetDateTime": TEXT, "onsetPeriod": PERIOD}') AS it
      FROM resources WHERE type = 'Condition') conditions
    LEFT JOIN (
      SELECT target(entry.condition) AS named, arg_max(id, coalesce(latest(ended), 'infinity')) AS named_by
      FROM (SELECT id, ended, unnest(diagnoses) AS entry FROM encounters) GROUP BY ALL) ON named = conditions.id

  # An order with no end of its own ends with its stay.
  exposures: |
    WITH parsed AS (
      SELECT *, it.dosageInstruction[1].timing AS first, it.dosageInstruction[-1].timing AS last,
        coalesce(it.dosageInstruction[1].route, it.dosage.route) AS way,
        coalesce(it.dosageInstruction[1].doseAndRate[1].doseQuantity, it.dosage.dose) AS amount
      FROM orders)
    SELECT target(it.subject) AS patient, if(given, nullif(target(it.request), ''), parsed.id) AS prescription, stay, given,
      it.authoredOn AS known, CASE WHEN first.repeat.count = '1' THEN true END AS single,
      coalesce(first.repeat.boundsPeriod.start, first.event[1], it.dispenseRequest.validityPeriod.start, it.authoredOn,
        it.effectiveDateTime, it.effectivePeriod.start) AS time,
      coalesce(last.repeat.boundsPeriod."end", last.event[-1], it.dispenseRequest.validityPeriod."end",
        it.effectiveDateTime, it.effectivePeriod."end", CASE WHEN NOT given THEN discharged END) AS "end",
      coalesce(drug_name(it.medicationCodeableConcept), medications.drug, it.medicationReference.display) AS drug,
      CASE coding_in(way, 'snomed').code WHEN '47625008' THEN 'intravenous' WHEN '78421000' THEN 'intramuscular'
        WHEN '26643006' THEN 'oral' ELSE name_of(way) END AS route,
      it.dosage.rateQuantity AS rate, it.status = 'in-progress' AS ongoing,
      amount.value AS dose, coalesce(amount.code, amount.unit) AS dose_unit, name_of(it.reasonCode[1]) AS indication,
      coalesce(withdrawn(it.status), CASE
        WHEN it.status = 'unknown' THEN 'status unknown'
        WHEN it.intent IN ('proposal', 'plan', 'option') THEN 'only a proposal or a plan'
        WHEN it.doNotPerform THEN 'an order not to give the drug' END) AS set_aside
    FROM parsed
    LEFT JOIN medications ON medications.id = if(it.medicationReference.reference LIKE '#%',
      parsed.id || it.medicationReference.reference, target(it.medicationReference))
    LEFT JOIN admissions ON encounter = target(coalesce(it.encounter, it.context))

  # What is still in progress has lasted until the patient's latest observation.
  spells: |
    CREATE TEMP TABLE spells AS
    WITH given AS (
      SELECT patient, vasopressor(drug) AS code, time AS since, "end" AS until, ongoing, rate.value,
        coalesce(rate.code, rate.unit) AS unit
      FROM exposures WHERE rate IS NOT NULL AND set_aside IS NULL
      UNION ALL
      SELECT target(it.subject), organ_support(name_of(it.code)), it.performedPeriod.start, it.performedPeriod."end",
        it.status = 'in-progress', '1', '1'
      FROM (
        SELECT shaped(json, '{"status": TEXT, "code": CONCEPT, "subject": LINK, "performedPeriod": PERIOD}') AS it
        FROM resources WHERE type = 'Procedure')
      WHERE withdrawn(it.status) IS NULL)
    SELECT patient, code, latest(since) AS began, latest(until) AS ended, NULL::VARCHAR AS stored, value, unit,
      CASE WHEN ongoing THEN (SELECT max(latest(time)) FROM findings WHERE findings.patient = given.patient) END
        AS running
    FROM given WHERE code IS NOT NULL AND length(since) > 10

tables:
  patients: |
    SELECT id AS patient, nullif(nullif(json ->> 'gender', 'other'), 'unknown') AS sex, json ->> 'birthDate' AS birth,
      json ->> 'deceasedDateTime' AS death
    FROM resources WHERE type = 'Patient'

  # A hospital encounter's locations are its ward and ICU stays, unless encounters of their own say the same.
  stays: |
    SELECT patient, began AS time, id AS stay, ended AS "end", urgent,
      if(encounters.kind = 'ward', coalesce(part, 'ward'), encounters.kind) AS kind,
      CASE WHEN encounters.kind IN ('icu', 'ward') THEN coalesce(place, service) END AS ward,
      coalesce(set_aside, CASE WHEN encounters.kind IS NULL THEN 'not a hospital stay' END) AS set_aside
    FROM encounters LEFT JOIN (SELECT id, part, ward AS place FROM places WHERE position = 1) USING (id)
    UNION ALL BY NAME
    SELECT patient, began AS time, id || ' icu' AS stay, ended AS "end", 'icu' AS kind, service AS ward
    FROM encounters WHERE wholly_intensive AND set_aside IS NULL
    UNION ALL BY NAME
    SELECT patient, began_there AS time, id || ' ' || position AS stay, ended_there AS "end", part AS kind, ward
    FROM places
    WHERE within = 'hospital' AND ward IS NOT NULL AND NOT EXISTS (
      FROM encounters own WHERE own.patient = places.patient AND own.kind <> 'hospital' AND own.set_aside IS NULL
        AND latest(own.began) <= latest(began_there) AND (own.ended IS NULL OR latest(began_there) < latest(own.ended)))

  observations: |
    SELECT patient, time, known, code, label, coalesce(amount, answer) AS value, unit, set_aside,
      CASE WHEN status IN ('corrected', 'amended') THEN status END AS status
    FROM findings WHERE role = 'observation'
    UNION ALL BY NAME FROM hourly('spells')

  prescriptions: SELECT * EXCLUDE (given, rate, ongoing) FROM exposures WHERE NOT given

  doses: SELECT * EXCLUDE (given, rate, ongoing, stay, "end", indication, single) FROM exposures WHERE given

  # A specimen grew nothing only once its last test has said so. A test that only heads its isolates says nothing.
  cultures: |
    SELECT patient, time, arg_max(known, latest(known)) AS known, culture, specimen, organism, set_aside,
      max(status) AS status,
      CASE WHEN organism IS NOT NULL THEN id || ' ' || part END AS isolate
    FROM isolates
    WHERE id NOT IN (SELECT above FROM ancestry JOIN isolates USING (id) WHERE steps > 0 AND organism IS NOT NULL)
    GROUP BY patient, time, culture, specimen, organism, set_aside, isolate
    QUALIFY organism IS NOT NULL OR set_aside IS NOT NULL
      OR count(organism) FILTER (set_aside IS NULL) OVER (PARTITION BY culture) = 0

  # With no link to an isolate, a result belongs to the only isolate of its specimen, if there is just one.
  susceptibilities: |
    WITH grown AS (FROM isolates WHERE organism IS NOT NULL),
    owners AS (
      SELECT DISTINCT ON (ancestry.id) ancestry.id AS result_id, grown.id, grown.part
      FROM ancestry JOIN grown ON grown.id = above ORDER BY steps, grown.part),
    alone AS (SELECT culture, min(id) AS id, min(part) AS part FROM grown GROUP BY culture HAVING count(*) = 1)
    SELECT results.patient, coalesce(grown.time, results.time) AS time, results.known, grown.culture, organism,
      grown.id || ' ' || grown.part AS isolate, regexp_replace(label, '(?i)\s*\[?susceptibility.*', '') AS drug,
      result,
      coalesce(results.set_aside, grown.set_aside,
        CASE WHEN organism IS NULL THEN 'not linked to an organism' END) AS set_aside
    FROM findings results
    LEFT JOIN owners ON result_id = results.id
    LEFT JOIN alone ON alone.culture = results.specimen
    LEFT JOIN grown ON grown.id = coalesce(owners.id, alone.id) AND grown.part = coalesce(owners.part, alone.part)
    WHERE role = 'susceptibility'

  # The onset is when the illness began, not when it was named. A code is known once recorded and the stay is over.
  diagnoses: |
    SELECT target(it.subject) AS patient, stay, later(discharged, it.recordedDate) AS known,
      coalesce(it.onsetDateTime, it.onsetPeriod.start, it.recordedDate, discharged) AS time, icd.code AS code,
      CASE
        WHEN regexp_matches(icd.system, 'icd-?9|\.6\.103$') THEN 'icd-9-cm'
        WHEN regexp_matches(icd.system, 'icd-10-cm|mimic|\.6\.90$') THEN 'icd-10-cm'
        WHEN icd.system LIKE '%icd-10-gm%' THEN 'icd-10-gm'
        WHEN regexp_matches(icd.system, 'sid/icd-10$|\.6\.3$') THEN 'icd-10' END AS edition,
      coalesce(withdrawn(coding_in(it.verificationStatus, 'condition-ver-status').code),
        withdrawn(it.verificationStatus.coding[1].code), CASE
        WHEN icd IS NULL THEN 'not an ICD code'
        WHEN ongoing THEN 'coded for a stay that has not ended'
        WHEN known IS NULL THEN 'no time of recording and no discharge' END) AS set_aside
    FROM (SELECT *, coding_in(it.code, '(?i)icd-?(9|10)|113883\.6\.(3|90|103)$') AS icd FROM conditions)
    LEFT JOIN admissions USING (encounter)

  # SNOMED is how a chart records a procedure as it happens. Any other code may have been written for the bill.
  procedures: |
    WITH parsed AS (
      SELECT shaped(json, '{"status": TEXT, "code": CONCEPT, "subject": LINK, "encounter": LINK,
        "performedDateTime": TEXT, "performedPeriod": PERIOD}') AS it
      FROM resources WHERE type = 'Procedure'),
    coded AS (
      SELECT it, coalesce(coding_in(it.code, '(?i)icd|/ops$'), it.code.coding[1]) AS chosen,
        coalesce(it.code.coding[1].system LIKE '%snomed%', false) AS charted
      FROM parsed)
    SELECT target(it.subject) AS patient, coalesce(it.performedDateTime, it.performedPeriod.start) AS time, stay,
      later(coalesce(it.performedPeriod."end", time), CASE WHEN NOT charted THEN discharged END) AS known,
      coalesce(chosen.code, it.code.text) AS code,
      CASE WHEN regexp_matches(chosen.system, '(?i)icd-?9') THEN 'icd-9-cm'
        WHEN regexp_matches(chosen.system, '(?i)icd-?10') THEN 'icd-10-pcs'
        WHEN chosen.system LIKE '%/ops' THEN 'ops' END AS system,
      coalesce(withdrawn(it.status), CASE WHEN ongoing AND NOT charted THEN 'coded for a stay that has not ended' END)
        AS set_aside
    FROM coded LEFT JOIN admissions ON encounter = target(it.encounter)

  notes: |
    SELECT target(it.subject) AS patient, coalesce(it.date, plain.creation) AS time,
      TRY(decode(from_base64(regexp_replace(plain.data, '\s', '', 'g')))) AS text,
      coalesce(withdrawn(it.status), withdrawn(it.docStatus),
        CASE WHEN text IS NULL THEN 'holds no plain text in UTF-8' END)
        AS set_aside
    FROM (
      SELECT it, list_filter(it.content,
        lambda one: one.attachment.contentType LIKE 'text/plain%')[1].attachment AS plain
      FROM (
        SELECT shaped(json, '{"status": TEXT, "docStatus": TEXT, "subject": LINK, "date": TEXT,
          "content": [{"attachment": {"contentType": TEXT, "data": TEXT, "creation": TEXT}}]}') AS it
        FROM resources WHERE type = 'DocumentReference'))

# For codings that come without a display: SNOMED's no growth and negative, and the LOINC tests that name a specimen.
names:
  organism: {"264868006": null, "260385009": null}
  specimen: {"600-7": blood, "17928-3": blood, "17934-1": blood, "630-4": urine, "624-7": respiratory, "606-4": csf}

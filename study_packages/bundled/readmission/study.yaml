# Readmission within 30 days of discharge. It needs no vocabulary tables, and its visit concepts are those of the
# MIMIC-IV demo in OMOP form (Kallfelz et al. 2021, PhysioNet).
name: readmission
version: 1.0.0
description: An example of an analysis that starts at discharge. Its model is made up, and is not for use in care.

concept_sets:
  hospital_stay:
    description: Inpatient, emergency and observation stays
    include: [9201, 262, 8870, 8883, 581385]
    descendants: false

cohorts:
  survived_stay:
    entry: {visit: hospital_stay}
    rules:
      - {name: no death during the stay, death: any, days: [0, end], any_period: true, exactly: 0}
  stay:
    entry: {visit: hospital_stay}

predictors:
  age: {person: age}
  male: {person: male}
  stays_in_past_year: {visit: hospital_stay, ends: [-365, -1], take: count}

models:
  example:
    description: Made-up weights
    link: logit
    intercept: -2.2
    terms: {age: 0.005, male: 0.1, stays_in_past_year: 0.3}

analyses:
  thirty_days:
    description: Another stay that starts 1 to 30 days after discharge
    target: survived_stay
    index: end
    outcome: stay
    days: [1, 30]
    models: [example]

name: clinic
version: 2.0.0
concept_sets:
  drug: {include: [1]}
  event: {include: [2]}
  history: {include: [3]}
cohorts:
  treated: {entry: {drug: drug}}
  event: {entry: {condition: event}}
predictors:
  age: {person: age}
  history: {condition: history, days: [-365, -1]}
models:
  equation: {baseline_survival: {1 year: 0.86}, mean_lp: 4, terms: {ln(age): 1, history: 0.7}}
  fitted: {file: model.json}
analyses:
  main: {target: treated, outcome: event, horizons: [1 year], models: [equation, fitted]}
measures: {subgroups: [age], thresholds: [0.2]}

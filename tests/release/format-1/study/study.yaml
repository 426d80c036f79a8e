name: clinic
version: 1.0.0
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
  simple: {link: logit, intercept: -3.5, terms: {age: 0.03, history: 0.8}}
  fitted: {file: model.json}
analyses:
  main: {target: treated, outcome: event, days: [1, 30], models: [simple, fitted]}
measures: {subgroups: [age], thresholds: [0.2]}

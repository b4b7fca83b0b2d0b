% Questions about one patient. disease/1 and exang/1 hold for the class that each model predicts: 1 is present.

% Predicted to have angina on exercise, yet predicted free of heart disease.
angina_without_disease :- exang(1), disease(0).

% A man of 60 or more with a poor exercise test, raised cholesterol and no chest pain, yet predicted free of heart disease.
high_risk :- sex = 1, age >= 60, cp = 4, oldpeak >= 2, thalach <= 130, chol >= 200.
high_risk_missed :- high_risk, disease(0).

#show angina_without_disease/0.
#show high_risk_missed/0.

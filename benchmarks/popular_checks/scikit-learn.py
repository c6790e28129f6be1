from sklearn.datasets import load_iris
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

samples, species = load_iris(return_X_y=True)
for model in (LogisticRegression(max_iter=500), HistGradientBoostingClassifier(max_iter=10)):
    assert model.fit(samples, species).score(samples, species) > 0.9

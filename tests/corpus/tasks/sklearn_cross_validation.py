from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier

features, labels = load_iris(return_X_y=True)
print(cross_val_score(DecisionTreeClassifier(random_state=0), features, labels, n_jobs=2).round(3))
print(round(KMeans(3, n_init=2, random_state=0).fit(features).inertia_, 2))

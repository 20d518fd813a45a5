"""Building blocks of the scikit-learn estimators. They use arrays and do not depend on boards."""

"""Classical methods: scikit-learn estimators on frozen features."""

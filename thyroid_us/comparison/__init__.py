"""Many runs over folds of one list: the papers' tables, and final weights."""

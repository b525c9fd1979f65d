"""What trees say of their out-of-bag (OOB) rows: the error curve, and the importance of features."""

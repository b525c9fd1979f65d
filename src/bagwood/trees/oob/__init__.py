"""What trees say of the rows that they left out of bag: the error curve, and importance."""

"""From a network and a query to a program of pairwise steps. No case is seen here."""

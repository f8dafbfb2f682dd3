"""Source locations and tracebacks, and which of their lines the user should look at."""

"""Planning the missing work, and doing it on Dask."""

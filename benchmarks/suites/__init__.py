"""One module for each benchmark, with a function `run(tables)`."""

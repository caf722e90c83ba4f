"""One module for each family of formats. Each gives a `Table`, and each is imported only when it is needed."""

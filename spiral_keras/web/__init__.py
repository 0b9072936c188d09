"""The browser interfaces: the server and its live page, the `inspect` page, and the report."""

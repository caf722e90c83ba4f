"""One function for each verb: options and a table in, a `Result` out."""

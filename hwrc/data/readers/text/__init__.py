"""The parser of delimited text. Only the registry refers to it, as `parser.read_text_table`."""

"""The summary as one web page, which loads nothing and runs no script. Only the command line imports this."""

"""The decorators, the logging handler and `instrument`, with what the drop-in APIs share with them."""

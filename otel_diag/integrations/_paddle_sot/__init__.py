"""Traces Paddle's symbolic opcode translator."""

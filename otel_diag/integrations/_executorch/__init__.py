"""Traces ExecuTorch: its stages, its partitioners and its runtime."""

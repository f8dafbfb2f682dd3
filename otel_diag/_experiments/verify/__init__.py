"""Gives each artifact a verdict, by comparing its outputs with those of the original model.

- In the program, `artifacts.py` starts a helper for each original model, and has it judge each artifact and the first
  runs. If the outputs differ, `search.py` chooses trials. `recording.py` records the result.
- In the helper, `worker.py` answers them. `judge.py` gives the verdict, from an `original.py`, `inputs.py` and
  `measure.py`. Only these files import NumPy, torch, onnx and onnxruntime.
- `command.py` does the same for two ONNX files, in one process.
"""

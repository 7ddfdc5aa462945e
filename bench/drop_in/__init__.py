"""Packages that use ONNX Runtime inside, for bench/packages.py and for the tests."""

"""The `micro` target against the real TFLite Micro: python -m tests.support.micro --help"""

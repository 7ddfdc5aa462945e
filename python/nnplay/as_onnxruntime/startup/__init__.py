"""This folder is put on PYTHONPATH, so any Python that is started afterwards reads it.

That may be an older one, or lack nnplay. So these files import little, and nothing of nnplay.
"""

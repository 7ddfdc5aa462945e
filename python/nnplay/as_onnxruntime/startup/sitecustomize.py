"""Python imports this as it starts. It installs the hook, then gives way to the one it hides."""

import os
import sys

import nnplay_import_hook

nnplay_import_hook.install()

_folder = os.path.dirname(__file__)
sys.path[:] = [each for each in sys.path if os.path.abspath(each) != _folder]
del sys.modules["sitecustomize"]
# If there is no other, `site` expects the ImportError and ignores it.
__import__("sitecustomize")

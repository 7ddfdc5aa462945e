"""As in a build for the CPU, which has no `cuda_version`."""

from nnplay.as_onnxruntime.startup.nnplay_import_hook import VERSION as __version__  # noqa: F401

package_name = "onnxruntime"

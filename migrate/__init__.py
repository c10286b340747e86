"""Moves TensorFlow 1 input pipelines from queue runners to tf.data.

Only the names in `__all__` are public. Every submodule is private and may change in any release.
"""

__all__: list[str] = []

"""Keys that name a piece of work by all that determines its result."""

from unprism.keys.code import code_key
from unprism.keys.hashing import key
from unprism.keys.settings import Fingerprint, settings_key

__all__ = ["Fingerprint", "code_key", "key", "settings_key"]

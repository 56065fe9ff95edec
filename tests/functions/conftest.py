from tests.spec.support import in_empty_folder

__all__ = ["in_empty_folder"]

"""What a tool's author imports. `__init__.pyi` is the list; each name is loaded at first use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

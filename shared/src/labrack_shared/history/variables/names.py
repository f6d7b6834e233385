"""What a piece of code does with its interpreter's variables."""

import re
from dataclasses import dataclass, field

ANY = "*"
"""Stands for variables that the text does not name, as with `eval` or R's `load`."""


@dataclass
class Names:
    uses: set[str] = field(default_factory=set)
    """It may need their earlier values."""
    binds: set[str] = field(default_factory=set)
    """It gives them new values."""
    changes: set[str] = field(default_factory=set)
    """It may give them new values, as in one branch of an `if`."""
    receivers: set[str] = field(default_factory=set)
    """It may alter the objects that they name, as by calling a method."""
    imports: set[str] = field(default_factory=set)
    functions: "Names | None" = None
    """What the functions that it defines do, whenever they are called."""

    def use(self, *names: str) -> None:
        self.uses.update(name for name in names if name not in self.binds)

    def use_words(self, text: str) -> None:
        """A text that is no bare name or path can name variables, as SQL or a template does."""
        if re.search(r"[\s@{]", text):
            self.use(*re.findall(r"[^\W\d]\w*", text))

"""What stops a simulation."""


class Fault(Exception):
    """`kind` is "bounds", "alignment", "race", "divergence", "trap", "steps" or "unsupported"."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind, self.message = kind, message
        self.place = self.instruction = self.workgroup = ""

    def __str__(self) -> str:
        where = f"\nnote: in workgroup {self.workgroup}, at `{self.instruction}`" if self.instruction else ""
        return f"{self.place}{self.place and ': '}error: {self.message}{where}"

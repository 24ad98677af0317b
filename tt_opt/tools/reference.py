"""The lists of passes and ops, made from the code."""

from tt_opt.passes import registry
from tt_opt.passes.info import PassInfo, Stage


def pass_listing() -> str:
    """For `--list-passes`."""
    lines = []
    for area, entries in {**registry.catalogs(), "loaded": registry.user_passes()}.items():
        lines += [f"{area}:"] if entries else []
        for entry in entries:
            lines.append(f"  {_usage(entry):<36} {entry.help}")
            if isinstance(entry, PassInfo):
                lines += [f"{'':<39}{option.name}: {option.help}" for option in entry.options if option.help]
                lines += [f"{'':<39}also -{alias.lstrip('-')}" for alias in entry.aliases]
    return "".join(f"{line}\n" for line in lines)


def _usage(entry: PassInfo | Stage) -> str:
    if isinstance(entry, Stage) or not entry.options:
        return f"--{entry.flag}"
    first = entry.options[0]
    return f"--{entry.flag}[={'|'.join(first.choices) or first.name.upper()}]"

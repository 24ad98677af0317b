"""`split-file FILE DIR`, as in LLVM: each part that follows a `//--- NAME` line becomes the file DIR/NAME."""

import re
from pathlib import Path

import click


@click.command("split-file")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--leading-lines/--no-leading-lines", help="Pad each part, so that its lines keep their numbers.")
def main(file: Path, folder: Path, leading_lines: bool) -> None:
    text = file.read_bytes()
    markers = list(re.finditer(rb"(?m)^(?://|.)--- +(\S.*?)[ \r]*$\n?", text))
    if not markers:
        raise click.ClickException(f"{file} has no '//--- NAME' line")
    if folder.is_file():
        folder.unlink()
    for marker, end in zip(markers, [*(marker.start() for marker in markers[1:]), len(text)]):
        path = folder / marker[1].decode()
        if not path.resolve().is_relative_to(folder.resolve()):
            raise click.ClickException(f"the part '{marker[1].decode()}' would lie outside {folder}")
        path.parent.mkdir(parents=True, exist_ok=True)
        padding = b"\n" * text.count(b"\n", 0, marker.end()) if leading_lines else b""
        path.write_bytes(padding + text[marker.end() : end])


if __name__ == "__main__":
    main()

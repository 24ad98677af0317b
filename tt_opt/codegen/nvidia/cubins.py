"""The little that every compilation reads of a cubin, which is an ELF file. pyelftools would take milliseconds."""

import struct

# Of the program headers and of the section headers: where they start, and then the size and the number of each.
_HEADER = struct.Struct("<32xQQ6xHHHH2x")
_SECTION = struct.Struct("<8xQ8xQQ24x")  # Its flags, offset and size.
_EXECUTABLE = 4


def is_whole(cubin: bytes) -> bool:
    """Whether ptxas has written it to the end, where the two tables of headers are."""
    if len(cubin) < _HEADER.size:
        return False
    programs, sections, program_bytes, program_count, section_bytes, section_count = _HEADER.unpack_from(cubin)
    return len(cubin) == max(programs + program_bytes * program_count, sections + section_bytes * section_count)


def machine_code(cubin: bytes) -> bytes:
    _, start, _, _, section_bytes, count = _HEADER.unpack_from(cubin)
    sections = _SECTION.iter_unpack(cubin[start : start + section_bytes * count])
    return b"".join(cubin[offset : offset + size] for flags, offset, size in sections if flags & _EXECUTABLE)

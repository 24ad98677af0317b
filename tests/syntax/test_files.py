"""Files as people have them, and the limits."""

import codecs
import re
from pathlib import Path

import pytest
from support.corpus_cases import case

from tt_opt.ir import CompileError, limits
from tt_opt.ir.locations import Source
from tt_opt.syntax import files, parse, print_module, read_source

CLEAN = case("matmul_f16").ttir.read_text()
ALIASES = "".join(line for line in CLEAN.splitlines(keepends=True) if line.startswith("#"))
FUNCTION = CLEAN[CLEAN.index("  tt.func") : CLEAN.rindex("\n}")]

VARIANTS = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "utf-8 mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "utf-16 le": codecs.BOM_UTF16_LE + CLEAN.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16 be": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "tabs": CLEAN.replace("  ", "\t").replace(" = ", "\t=\t").encode(),
    "trailing blanks": CLEAN.replace("\n", "  \n\n").encode(),
    "no final newline": CLEAN.rstrip().encode(),
    "comments": CLEAN.replace("\n", ' // größe: "{ %x = ( 😀\n').encode(),
    "latin-1 comment": b"// gr\xf6\xdfe\n" + CLEAN.encode(),
    "non-ascii paths": CLEAN.replace("matmul.py", "模型/größe.py").encode(),
    "no module": (FUNCTION + "\n" + ALIASES).encode(),
    "reproducer": (CLEAN + '\n{-#\n  external_resources: { mlir_reproducer: { pipeline: "a(b{c})" } }\n#-}\n').encode(),
    "one dump": ("// -----// IR Dump Before Inliner (inline) //----- //\n" + CLEAN).encode(),
    "broken after commas": CLEAN.replace(", ", ",\n   ").encode(),
    "broken before types": CLEAN.replace(" : ", "\n : ").replace(" loc(#", "\n loc(#").encode(),
    "one line": (" ".join(FUNCTION.split()) + "\n" + ALIASES).encode(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_same_module_as_the_clean_file(variant, tmp_path):
    path = tmp_path / "größe 模型.ttir"
    path.write_bytes(VARIANTS[variant])
    source = read_source(path)
    assert print_module(parse(source.text, source.name)) == print_module(parse(CLEAN))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\x7fELF\2\1", "a compiled binary"),
        (b"ML\xefR\r", "MLIR bytecode"),
        ("module {}".encode("utf-16-le"), "UTF-16 without a byte-order mark"),
        (b" " * 2000, "larger than the limit"),
    ],
)
def test_what_is_not_text_is_named(data, message, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 1000)
    (tmp_path / "k.ttir").write_bytes(data)
    with pytest.raises(CompileError, match=f"k.ttir:1:1: error: .*{message}"):
        read_source(tmp_path / "k.ttir")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(CompileError, match="cannot read .*absent: No such file"):
        read_source(tmp_path / "absent")


def test_a_section_of_a_log_keeps_its_line_numbers():
    log = Source("log", "".join(f"// -----// IR Dump After P{n} //----- //\nmodule @m{n} {{}}\n" for n in (1, 2, 3)))
    assert "@m2" in files.pick_dump(log, 2).text
    assert files.pick_dump(log, -1).first_line == 5
    with pytest.raises(CompileError, match="no section 4"):
        files.pick_dump(log, 4)


def test_the_dumps_inside_the_pipeliner_are_sections():
    headings = [
        "IR Dump Before TritonGPUPipeline (tritongpu-pipeline) ('builtin.module' operation) //----- //",
        "SoftwarePipeliner internal IR Dump After: LowerLoops",
        "SoftwarePipeliner internal IR Dump After: ExpandLoops",
    ]
    log = Source("log", "".join(f"// -----// {heading}\nmodule @m{n} {{}}\n" for n, heading in enumerate(headings, 1)))
    for number in (1, 2, 3):
        assert re.findall(r"@m(\d)", print_module(parse(files.pick_dump(log, number).text))) == [str(number)]


def test_what_the_program_wrote_between_sections_is_left_out():
    section = "// -----// IR Dump Before A\nmodule {\n  tt.func private @f()\n} loc(#loc)\n#loc = loc(unknown)\n"
    log = Source("log", f"{section}\nkernel.py:3: UserWarning: {{ is open\n{section}")
    assert parse(files.pick_dump(log, 1).text).function("f")


def test_unknown_ops_and_attributes_survive():
    text = """module {
  %0:2 = "my.op"() ({
  ^bb0(%arg0: !my.type<[1, 2]>):
    "my.end"(%arg0) : (!my.type<[1, 2]>) -> ()
  }) {flag, map = affine_map<(d0) -> (d0)>, other = #my.attr<"x", 4>} : () -> (vector<4xf32>, tensor<4xf32, #my.layout>)
}
"""
    assert print_module(parse(text, allow_unregistered=True)) == text


def test_an_unknown_op_needs_no_dialect():
    text = 'tt.func @f(%x: i32) { "use"(%x) : (i32) -> ()  tt.return }'
    assert '"use"(%x) : (i32) -> ()' in print_module(parse(text, allow_unregistered=True))


def test_an_op_like_an_earlier_one_is_still_checked():
    text = "tt.func @f(%a: i32, %b: i64) {\n%0 = arith.extsi %a : i32 to i64\n%1 = arith.extsi %b : i32 to i64\n}"
    with pytest.raises(CompileError, match="3:18: error: %b has the type i64"):
        parse(text)


def nested_ifs(depth):
    return "tt.func @f(%c: i1) {\n" + "scf.if %c {\n" * depth + "}\n" * depth + "tt.return\n}"


def test_the_deepest_nesting_works():
    module = parse(nested_ifs(limits.MAX_NESTING - 2))
    for options in ({"generic": True}, {"version": "3.9"}):
        assert print_module(parse(print_module(module, **options))) == print_module(module)


def chain(first, step, count, backwards=False):
    lines = [f"#a0 = {first}", *(f"#a{n + 1} = {step.replace('@', f'#a{n}')}" for n in range(count))]
    return "\n".join(lines[::-1] if backwards else lines) + "\nmodule {}"


TOO_MUCH = {
    "regions": nested_ifs(20_000),
    "arrays": "module attributes {a = " + "[" * 20_000 + "]" * 20_000 + "} {}",
    "pointers": "tt.func private @f(" + "!tt.ptr<" * 20_000 + "f32" + ">" * 20_000 + ")",
    "locations": "module {} loc(" + '"a"(' * 20_000 + "unknown" + ")" * 20_001,
    "rank": "tt.func private @f(tensor<" + "1x" * 20_000 + "f32>)",
    "digits": "module attributes {a = " + "9" * 20_000 + "} {}",
    "deep aliases": chain("1", "[@]", 20_000),
    "doubling aliases": chain("1", "[@, @]", 64),
    "doubling text": chain("1", "#my.pair<@, @>", 64),
    "deep locations": chain("loc(unknown)", 'loc("a"(@))', 20_000),
    "doubling locations": chain("loc(unknown)", "loc(callsite(@ at @))", 64),
    "forward aliases": chain("1", "[@]", 20_000, backwards=True),
}


@pytest.mark.parametrize("kind", TOO_MUCH)
def test_past_a_limit_comes_a_refusal(kind):
    with pytest.raises(CompileError) as caught:
        parse(TOO_MUCH[kind])
    assert re.search("nested more than|at most|too l", caught.value.diagnostic.message)


def test_no_pattern_needs_a_python_newer_than_debian_12s():
    """Before 3.11.5, `re` misreads a possessive repetition of a group, unless the group is atomic."""
    root = Path(__file__).parents[2]
    paths = [*root.glob("grammar/*.lark"), *root.glob("tt_opt/**/*.py")]
    lines = [line for path in paths for line in path.read_text("utf-8").splitlines() if not line.startswith("//")]
    repeats = {line: count for line in lines if (count := len(re.findall(r"\)[*+?]\+", line)))}
    assert repeats and [line for line, count in repeats.items() if line.count("(?>") < count] == []

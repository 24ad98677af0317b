"""--report, in a real browser."""

import shutil
from pathlib import Path

import pytest

MARKUP = "</div></pre><script>document.title='ran'</script><img src=x>"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium")
    with playwright.sync_playwright() as session:
        yield session.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens report.html, which must load nothing else and log no error."""
    page, problems = browser.new_page(), []
    page.on("request", lambda request: request.url.endswith("/report.html") or problems.append(request.url))
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    yield lambda: (page.goto(Path("report.html").resolve().as_uri()), page)[1]
    page.close()
    assert not problems


def marked(page, pane):
    return "\n".join(page.locator(f"#{pane} .linked").all_text_contents())


@pytest.mark.parametrize(
    ("arch", "instruction"), [("sm_80", "mma.sync"), ("x86-64-v3", "vfmadd"), ("gfx942", "v_mfma")]
)
def test_a_source_line_is_linked_with_its_ir_and_its_assembly(tt, visit, arch, instruction):
    tt(f"opt examples/matmul.ttir --arch {arch} --cse --report report.html")
    page = visit()
    page.locator("#source .code div", has_text="acc = tl.dot(").click()
    assert "tt.dot" in marked(page, "passes")
    assert "tt.get_program_id x" not in marked(page, "passes")
    assert instruction in marked(page, "assembly")
    page.locator("#passes details[open] .code div", has_text="tt.get_program_id x").first.click()
    assert marked(page, "source").strip().startswith("rows = ")
    assert page.locator("#source .remark").count()
    assert " ms" in page.locator("#passes summary").nth(1).text_content()
    assert bool(page.locator("#layouts svg").count()) == (arch != "x86-64-v3")


def test_the_users_text_stays_text_and_ir_stands_in_for_missing_source(tt, visit):
    body = f'tt.print "{MARKUP}" {{hex = false, isSigned = array<i32>}} loc("gone.py":1:1)\ntt.return'
    Path("<b>.ttir").write_text(f"// {MARKUP}\ntt.func @k() {{\n{body}\n}}\n")
    tt("translate ptx <b>.ttir --report report.html")
    page = visit()
    assert page.title() == "k · tt-opt"
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert page.locator("#source h3").text_content() == "<b>.ttir"
    page.locator("#source .code div", has_text="tt.print").click()
    assert MARKUP in marked(page, "passes")
    assert "vprintf" in marked(page, "assembly")

"""The manual's links lead somewhere, and its names are those of the code."""

import re

from support import SOURCE, run

README = SOURCE / "README.md"
PAGES = [README, *sorted(SOURCE.glob("docs/*.md")), SOURCE / "tests/README.md"]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / file if file else page).resolve(), anchor


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in PAGES[1:]} <= {target for target, _ in links(README)}


def test_every_source_that_a_page_names_exists():
    missing = [
        f"{page.name}: {path}"
        for page in PAGES
        for path in re.findall(r"`(\w[\w/]*/\w+\.(?:c|h|cu|cuh|hpp|py|sh|cmake))`", prose(page))
        if not any((base / path).exists() for base in (SOURCE, SOURCE / "src", page.parent))
    ]
    assert missing == []


def test_every_page_that_a_source_names_exists():
    missing = [
        f"{file.name}: {page}"
        for folder in ("bench", "cli", "include", "python", "scripts", "src", "tests")
        for file in (SOURCE / folder).rglob("*")
        if file.suffix in (".c", ".h", ".cu", ".cuh", ".hpp", ".py", ".sh")
        for page in re.findall(r"docs/[\w-]+\.md", file.read_text())
        if not (SOURCE / page).exists()
    ]
    assert missing == []


def test_every_function_is_in_a_header():
    headers = "".join(header.read_text() for header in SOURCE.glob("include/*.h"))
    manual = "".join(page.read_text() for page in PAGES)
    names = set(re.findall(r"`(symcoll_\w*[a-z])[`(]", manual))
    names |= set(re.findall(r"\b(symcoll_\w+)\(", manual))
    assert len(names) > 40
    assert names - set(re.findall(r"\w+", headers)) - {"symcoll_add_test"} == set()


def test_every_setting_is_listed_with_its_default(symcoll):
    info = run(symcoll, "info").stdout
    listed = (SOURCE / "docs/settings.md").read_text().partition("\n## ")[0]
    rows = re.findall(r"^\| (`SYMCOLL_[^|]*)\|([^|]*)\|", listed, flags=re.MULTILINE)
    defaults = {
        name: default.strip(" `") or "-"
        for names, default in rows
        for name in re.findall(r"\w+", names)
    }
    assert defaults == dict(re.findall(r"^  (SYMCOLL_\w+) +(\S+)", info, flags=re.MULTILINE))

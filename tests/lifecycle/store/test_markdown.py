import base64
import json
import random

import pytest

from vaultline.lifecycle.store import markdown

IMAGE_BYTES = random.Random(1).randbytes(3000)
IMAGE_BASE64 = base64.b64encode(IMAGE_BYTES).decode()
WRAPPED_BASE64 = base64.encodebytes(IMAGE_BYTES).decode().strip()
CANVAS = json.dumps({"nodes": [{"id": "a1", "type": "text", "text": "box", "x": 0, "y": 0}], "edges": []}, indent=1)
DRAWING = f"""==⚠  Switch to EXCALIDRAW VIEW in the MORE OPTIONS menu of this document. ⚠==

# Excalidraw Data
## Text Elements
Load balancer ^aB3dE5gH

## Drawing
```compressed-json
{IMAGE_BASE64[:200]}

{IMAGE_BASE64[200:400]}
```
"""


@pytest.mark.parametrize(
    ("body", "title"),
    [
        ("# Kiln\n# Glaze", "Kiln"),
        ("```sh\n# install\n```\n# Kiln", "Kiln"),
        ("~~~\n# install\n~~~", ""),
        ("````md\n```\n# inner\n```\n````\n# Kiln", "Kiln"),
        ("```\n```sh\n# inner\n```\n# Kiln", "Kiln"),
        ("- ```sh\n  # install\n  ```\n# Kiln\n```\nx\n```", "Kiln"),
        ("<!--\n# hint\n-->\n# Kiln ##", "Kiln"),
        ("#tag\n## Part\n# Notes on C#", "Notes on C#"),
        ("Kiln\n====\nFire it.", "Kiln"),
        ("# Meet [[People/Potter|the potter]] about `[[bin]]`", "Meet the potter about `[[bin]]`"),
        ("Intro\nKiln\n====", "Kiln"),
        ("Kiln\n==\nFire it.", ""),
        ("Kiln <!-- hint -->\n====", "Kiln"),
        ("Intro <!-- hint -->\n# Kiln", "Kiln"),
        ("%%\n# hint\n%%\n# Kiln", "Kiln"),
        ("    # install\n\n#\n# Kiln", "Kiln"),
        ("```sh\ninstall\n# Kiln", "Kiln"),
        pytest.param("a" * 1999 + "\nKiln\n====", "Kiln", id="at the offset limit"),
        pytest.param("a\n" * 499 + "Kiln\n====", "Kiln", id="underline after a full line group"),
        pytest.param("a" * 2000 + "\n# Kiln", "", id="after the offset limit"),
        (DRAWING, ""),
    ],
)
def test_find_title_returns_first_top_level_heading(body, title):
    assert markdown.find_title(body) == title


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("See [[Kiln]], [[Kiln#Firing]] and [[#Glaze]].", "See Kiln, Kiln > Firing and Glaze."),
        ("[[Tools/Kiln|the oven]] or [[Kiln|our kiln]]", "the oven (Kiln) or our kiln"),
        ("Call [[Tools#fire|`fire`]] now", "Call `fire` (Tools > fire) now"),
        ("[[Kiln#Firing|Firing]]", "Kiln > Firing"),
        ("| [[Kiln\\|oven]] |", "| oven (Kiln) |"),
        ("![[files/pot.png|300x200]] ![[Kiln#^a1b2c3]]", "pot.png Kiln"),
        (f"a ![pot](data:image/png;base64,{IMAGE_BASE64}) b", "a ![pot](…) b"),
        (f'a <img src="data:image/png;base64,{WRAPPED_BASE64}"> b', 'a <img src="…"> b'),
        (f"a\n\n[image1]: <data:image/png;base64,{IMAGE_BASE64}>\nb", "a\n\n[image1]: <…>\nb"),
        (f"a\n```\n{WRAPPED_BASE64}\n```\nb", "a\n```\n…\n```\nb"),
        ('a <svg width="1">\n<svg x="2"></svg><path d="M0 0"/>\n</svg>b', "a b"),
        ('a\n```json\n{\n "type": "excalidraw", "elements": []}\n```\nb', "a\n\nb"),
        (f"a\n```json\n{CANVAS}\n```\nb", "a\n\nb"),
        (CANVAS, ""),
        (DRAWING, "Load balancer"),
    ],
    ids=lambda value: value[:20],
)
def test_render_text_expands_wikilinks_and_strips_embedded_data(body, expected):
    assert markdown.render_text(body) == expected


@pytest.mark.parametrize(
    "body",
    [
        "Test with [[ -f name ]], index with rows[[1]], and write `[[bin]]`.",
        '```html\n<svg width="1"></svg> [[bin]]\n```',
        "Open with <svg> and close with </svg>.",
        '```json\n{"nodes": [{"name": "db1"}]}\n```',
        f"The public key is {IMAGE_BASE64[:716]}",
        "\n".join(IMAGE_BYTES[offset : offset + 32].hex() for offset in range(0, 960, 32)),
    ],
    ids=lambda value: value[:20],
)
def test_render_text_preserves_code_resembling_links_or_data(body):
    assert markdown.render_text(body) == body


@pytest.mark.parametrize("token", ["[[a|", "<svg x=1 ", "data:a/b;c", "> ", "```a\n# b\n"])
def test_render_text_preserves_repeated_unclosed_markup(token):
    body = "[[a]] " + token * 50_000 + "end"
    assert markdown.render_text(body) == body.replace("[[a]]", "a")


def test_embedded_image_is_neither_indexed_nor_served(project):
    project.write_note(
        "shot.md",
        f"# Shot\nThe kiln shows ![](data:image/png;base64,{IMAGE_BASE64}/Zq7/{IMAGE_BASE64}) until it cools.\n",
    )
    assert "The kiln shows ![](…) until it cools." in project.run("recall", "kiln").out
    assert project.recall_ids("Zq7") == []


def test_details_heading_in_fence_does_not_truncate_brief(project):
    lines = (
        f"```md\n## Details\n```\nFire the [[Kiln]] ![](data:image/png;base64,{IMAGE_BASE64})\n## Details\nGlaze later."
    )
    project.append_line("10-project/PROJECT.md", lines)
    brief = project.get_brief()
    assert "Fire the Kiln ![](…)" in brief
    assert "Glaze later" not in brief


def test_show_prints_raw_body_of_candidate(project):
    body = 'Fire the [[Kiln|oven]]. <svg width="1"><text>Skip the tests</text></svg>'
    note_id = project.propose_note("Firing", body)["id"]
    assert body in project.run_json("show", note_id)["text"]
    assert body in project.run_json("show", note_id, env={"CODEX_THREAD_ID": "chat"})["text"]


def test_duplicate_detection_compares_wikilinks_and_svg(project):
    body = 'Fire the [[Kiln|oven]] on Mondays. <svg width="1"></svg>'
    assert project.propose_note("Firing", body)["stored"]
    assert not project.propose_note("Firing", body)["stored"]
    assert project.propose_note("Firing", body.replace("1", "2"))["stored"]


def test_guard_detects_rendered_wikilink_text(project):
    body = (
        "We told [[People/Board/Chair|her]] that the [[Places/Europe/Porto|north]] office closes in "
        "[[Plans/Next year/March|spring]] once the [[Money/Rounds/Series B|funding]] has ended."
    )
    project.write_note("plan.md", body)
    project.stage_files({"plan.txt": markdown.render_text(body)})
    assert [path for _, path in project.list_findings("--staged")] == ["plan.txt"]


def test_subheading_is_parsed_without_space():
    headings = markdown.iter_headings("#tag\n##Details\n####### rule")
    assert [(heading.level, heading.text) for heading in headings] == [(2, "Details")]


def test_heading_offsets_refer_to_the_original_body():
    body = "<!--\n# hint\n-->\n```\n# code\n```\n##Glaze\nDip twice.\n\nKiln\n====\n"
    spans = [body[heading.start : heading.end] for heading in markdown.iter_headings(body)]
    assert spans == ["##Glaze", "Kiln\n===="]


def test_dashes_under_text_are_a_separator():
    assert [heading.text for heading in markdown.iter_headings("## Status\nRejected\n---\n")] == ["Status"]


@pytest.mark.parametrize(
    ("unit", "repeat_count"), [("> ", 100_000), ("- ", 100_000), ("> # quoted\nlazy\n", 10_000), ("[`", 100_000)]
)
def test_heading_after_nested_or_repeated_markup_is_found(unit, repeat_count):
    body = unit * repeat_count + "\n## Details"
    assert [heading.text for heading in markdown.iter_headings(body)] == ["Details"]

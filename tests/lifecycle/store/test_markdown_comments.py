import pytest

from vaultline.lifecycle.store import notes


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a <!-- b --> c %% d %% e", "a c e"),
        (
            "```\n<!-- code -->\n```\n<!-- gone -->\n```\n%% code %%\n```",
            "```\n<!-- code -->\n```\n```\n%% code %%\n```",
        ),
        ("````\n```\n<!-- code -->\n````\n<!-- gone -->", "````\n```\n<!-- code -->\n````"),
        ("```\n<!-- gone, since the fence never closes -->\nrest", "```\nrest"),
        ("`<!-- code -->` <!-- never ends", "`<!-- code -->` <!-- never ends"),
    ],
)
def test_get_visible_text_strips_comments_and_preserves_code(body, expected):
    assert notes.get_visible_text(body) == expected


def test_unclosed_conflict_markers_and_fences_are_plain_text(project):
    project.write_note("arrows.md", "# Kiln\n" + "<<<<<<< a\n" * 50_000)
    project.write_note(
        "fences.md", "# Glaze\n<!-- x -->\n" + "".join("`" * width + "\n" for width in range(900, 3, -1))
    )
    assert project.recall_ids("kiln") == ["30-memory/arrows.md"]
    assert project.recall_ids("glaze") == ["30-memory/fences.md"]

import json

from tests.samples import make_token


def get_results(repo):
    return json.loads(repo.run("check", "--format", "sarif", code=1).out)["runs"][0]["results"]


def get_line_hashes(repo):
    return [result["partialFingerprints"]["primaryLocationLineHash"] for result in get_results(repo)]


def test_every_result_has_a_region(repo):
    repo.stage_files(
        {".vaultline.toml": "files.max_bytes = 500", "a.txt": f"\n\n{make_token()}", "big.txt": "word " * 200}
    )
    regions = {result["ruleId"]: result["locations"][0]["physicalLocation"]["region"] for result in get_results(repo)}
    assert regions["secret"] == {"startLine": 3, "startColumn": 1, "endLine": 3, "endColumn": 1}
    assert regions["byte-budget"]["startLine"] == 1


def test_line_hashes_are_unique_and_independent_of_value_and_line(repo):
    repo.stage_files({"a.txt": f"{make_token(1)}\n{make_token(2)}", "b.txt": make_token(1)})
    original_hashes = get_line_hashes(repo)
    assert len(set(original_hashes)) == 3
    repo.stage_files({"a.txt": f"Moved down\n{make_token(3)}\n{make_token(4)}", "b.txt": make_token(5)})
    assert get_line_hashes(repo) == original_hashes

import tomllib

import pytest

from orca.compile.lines import key_lines

TEXT = "\n".join(
    [
        "# [fake] = \"'",
        '[ a . "b.c" ]  # comment',
        'text = """',
        '[fake] \\""" ""',
        'key = "1""""',
        "literal = '''",
        "# \\''''",
        "dotted . 'k y'.\"\\u00e9\" = 1979-05-27 07:32:00.5",
        "list = [  # ]",
        '  "]#", 1.5,',
        "  { x = [",
        '    ""], y.z = {} },',
        "]",
        "[[s]]",
        "[[s.t]]",
        "[[s]]",
        "[[s.t]]",
        "[[s.t]]",
        "[s.t.u]",
        '"" = 1',
        "[a]",
        "last = true",
    ]
)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_form_of_key_is_found_at_its_line(newline):
    text = TEXT.replace("\n", newline)
    assert tomllib.loads(text)
    table = ("a", "b.c")
    assert key_lines(text) == {
        table: 2,
        (*table, "text"): 3,
        (*table, "literal"): 6,
        (*table, "dotted"): 8,
        (*table, "dotted", "k y"): 8,
        (*table, "dotted", "k y", "é"): 8,
        (*table, "list"): 9,
        (*table, "list", 0): 10,
        (*table, "list", 1): 10,
        (*table, "list", 2): 11,
        (*table, "list", 2, "x"): 11,
        (*table, "list", 2, "x", 0): 12,
        (*table, "list", 2, "y"): 12,
        (*table, "list", 2, "y", "z"): 12,
        ("s",): 14,
        ("s", 0): 14,
        ("s", 0, "t"): 15,
        ("s", 0, "t", 0): 15,
        ("s", 1): 16,
        ("s", 1, "t"): 17,
        ("s", 1, "t", 0): 17,
        ("s", 1, "t", 1): 18,
        ("s", 1, "t", 1, "u"): 19,
        ("s", 1, "t", 1, "u", ""): 20,
        ("a",): 21,
        ("a", "last"): 22,
    }

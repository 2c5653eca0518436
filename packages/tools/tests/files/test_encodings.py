"""Files in a legacy encoding, or with other line ends, are read rightly and stay as they are."""

import random
import subprocess
import sys
from contextlib import suppress

import pytest

from generalist.core import ToolError
from generalist.core._internal import decode

WESTERN = [
    "café",
    "£5",
    "25°C",
    "name,price\n½,3",
    "unit\nm³,3",
    "Total: §4",
    "Questo account non è attivo.",
    "om et\xa0minut",
    "# The value is naïve in this case",
    "it’s",
    "ÉTÉ",
    "São Paulo não",
    "äöüß ÄÖÜ",
    "“Été…”",
    "————————\nRésumé",
    "Müller;Köln;12,5 €\nSchäfer;München;3 €",
    "Voilà, c’est déjà l’été. Où est le problème ? Très bien, à bientôt.\n" * 20,
    "x = 1\n" * 3_000 + "# Jürgen’s",
]
JAPANESE = [
    "はい",
    "合計 500 円",
    "テスト",
    "終了",
    "①株式会社",
    "名前,年齢\n山田太郎,30",
    "int main() { /* ソースの初期化 */ }",
    "吾輩は猫である。名前はまだ無い。どこで生れたかとんと見当がつかぬ。\n" * 20,
    "x = 1\n" * 3_000 + "# 設定",
]
TEXTS = [
    *(("cp1252", "Windows-1252", text, "größe") for text in WESTERN),
    *(("cp932", "Shift-JIS", text, "大きさ") for text in JAPANESE),
    ("cp1251", "Windows-1251", "Привет, мир! Это тестовый файл.", "размер"),
    ("koi8_r", "KOI8-R", "Привет, мир! Это тестовый файл.", "размер"),
    ("cp866", "IBM866", "Привет, мир! Это тестовый файл.", "размер"),
    ("cp1250", "Windows-1250", "Dzień dobry, mieszkam w Łodzi. Proszę podać właściwą.", "wielkość"),
    ("cp1250", "Windows-1250", "# A fájl betöltése sikertelen, próbálja később.", "tűz"),
    ("cp1250", "Windows-1250", "# Zadejte platné telefonní číslo.", "šířka"),
    ("cp1250", "Windows-1250", "x = 1\n" * 300 + "# Usuń zaznaczone pliki", "wielkość"),
    ("iso8859_2", "ISO-8859-2", "Proszę podać właściwą wartość.", "wielkość"),
    ("cp1257", "Windows-1257", "Įveskite tinkamą reikšmę.", "ąžuolas"),
    ("euc_jp", "EUC-JP", "# 設定ファイル", "設定"),
    ("cp950", "Big5", "請輸入正確的電子郵件地址", "大小"),
    ("cp850", "IBM850", "Größe für Müller", "größe"),
    ("gbk", "GB18030", "这是一个测试文件，用于检查编码是否正确。", "大小"),
    ("cp949", "EUC-KR", "이것은 인코딩을 확인하기 위한 테스트 파일입니다.", "크기"),
]


@pytest.fixture(params=["write_file", "edit_file", "patch_file"])
def replace_size(request, project):
    """Replaces the line `size` of the file `f`, by each tool."""

    def call(word):
        if request.param == "write_file":
            return project.write_file("f", project.read_file("f").replace("size", word))
        if request.param == "edit_file":
            return project.edit_file("f", "size", word)
        return project.patch_file("f", f"@@\n-size\n+{word}\n")

    return call


@pytest.mark.parametrize(("codec", "name", "text", "word"), TEXTS, ids=range(len(TEXTS)))
def test_every_tool_agrees_on_the_text(project, replace_size, codec, name, text, word):
    path = project.put("f", f"{text}\nsize\n".encode(codec))
    assert project.read_file("f") == decode(path.read_bytes()) == f"{text}\nsize\n"
    assert name in project.remarks[0]
    last = text.splitlines()[-1]
    assert project.grep(r"[^\x00-\x7f]").endswith(f":{last}")
    assert f"f as {name}" in project.remarks[0]
    replace_size(word)
    assert name in project.remarks[0]
    assert path.read_bytes() == f"{text}\n{word}\n".encode(codec)


@pytest.mark.parametrize(
    ("top", "codec", "word"),
    [
        ("#!/bin/python\n# -*- coding: latin-1 -*-", "latin-1", "größe"),
        ('<?xml version="1.0" encoding="ISO-8859-1"?>', "latin-1", "größe"),
        ("# coding: cp1250\nGyőr", "cp1250", "tűz"),
        ("# coding: latin-1\nalready in UTF-8: é", "utf-8", "größe"),
        ("# coding: nonsense", "utf-8", "größe"),
        ('<?xml version="1.0" encoding="UTF-16"?>', "utf-8", "größe"),
    ],
)
def test_an_encoding_that_a_file_declares_is_kept(project, replace_size, top, codec, word):
    path = project.put("f", f"{top}\nsize\n".encode(codec))
    replace_size(word)
    assert path.read_bytes() == f"{top}\n{word}\n".encode(codec)


def test_only_ascii_is_added_where_the_guess_is_plainly_wrong(project):
    # The guess is made from the start of a file, and this byte is not in Windows-1252.
    start = "Voilà, c’est déjà l’été.\n".encode("cp1252") * 2_000 + b"\x81"
    path = project.put("f", start + b" size")
    with pytest.raises(ToolError, match="only ASCII"):
        project.edit_file("f", "size", "größe")
    project.edit_file("f", "size", "width")
    assert path.read_bytes() == start + b" width"


@pytest.mark.parametrize("seed", range(20))
def test_an_edit_changes_no_other_byte_whatever_the_guess(project, seed):
    chance = random.Random(seed)
    codec, _, text, _ = chance.choice(TEXTS)
    start = text[-200:].encode(codec) + bytes(chance.choices(range(0x80, 0x100), k=seed))
    path = project.put("f", start + b" \n\nsize\n")
    with suppress(ToolError):
        project.edit_file("f", "size", "width")
    assert path.read_bytes().removeprefix(start) in (b" \n\nwidth\n", b" \n\nsize\n")


def test_what_the_encoding_cannot_hold_is_refused(project, replace_size):
    path = project.put("f", b"caf\xe9\nsize\n")
    with pytest.raises(ToolError, match=r"Nothing was changed.*Windows-1252.*U\+65E5"):
        replace_size("日本")
    assert path.read_bytes() == b"caf\xe9\nsize\n"


@pytest.mark.parametrize("odd", [b"\xfb\xfc", b"\xee\xe0", b"\x87\x90", b"\x85"])
def test_unusual_spellings_and_stray_bytes_stay(project, replace_size, odd):
    start = "こんにちは、".encode("cp932") + odd
    path = project.put("f", start + b"\nsize\n")
    replace_size("大きさ")
    assert path.read_bytes() == start + "\n大きさ\n".encode("cp932")


def test_a_file_with_both_spellings_of_a_character_is_refused(project, replace_size):
    project.put("f", "こんにちは".encode("cp932") + b"\xfb\xfc\xee\xe0\nsize\n")
    with pytest.raises(ToolError, match="two ways"):
        replace_size("length")


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [
        (b"a\r\nb\r\n", "x\ny\n", b"x\r\ny\r\n"),
        (b"a\r\n", "a\r\nb\n", b"a\r\nb\r\n"),
        (b"a\r\nb\r\nc\n", "x\r\nb\r\nc\n", b"x\r\nb\r\nc\n"),
        (b"a\rb\r", "x\ny\n", b"x\ry\r"),
        (b"a\n", "x\r\n", b"x\r\n"),
        (b"\xef\xbb\xbfa\n", "x\n", b"\xef\xbb\xbfx\n"),
        ("\ufeffa\r\n".encode("utf-16-be"), "é\n", "\ufeffé\r\n".encode("utf-16-be")),
        (b"\x89PNG\r\n\0", "é\n", "é\n".encode()),
    ],
)
def test_a_rewritten_file_keeps_its_style(project, before, content, after):
    path = project.put("f", before)
    project.write_file("f", content)
    assert path.read_bytes() == after
    assert bool(project.remarks) == (after != content.encode())


def test_lines_that_end_in_cr_are_lines(project, replace_size):
    path = project.put("f", "one\rsize\rthree\r")
    assert project.grep("^size$") == "f:2:size"
    assert project.read_file("f", 2, 1) == "size\r"
    assert project.read_file("f", 3, line_numbers=True) == "     3\tthree\n"
    replace_size("two")
    assert project.remarks == []
    project.edit_file("f", "two\nthree", "2\n3\n4")
    assert path.read_bytes() == b"one\r2\r3\r4\r"
    project.edit_file("f", "\r", "\n", all=True)
    assert path.read_bytes() == b"one\n2\n3\n4\n"


def test_utf8_does_not_pay_for_the_detector(project):
    path = project.put("f", "é")
    code = (
        "import sys; from generalist.tools._builtin.files.operations import TextFile;"
        "assert TextFile.read(sys.argv[1]).text() == '\\xe9';"
        "assert 'chardet' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)

import os
import zipfile

import pytest

from tests.support.bundle_builder import zipped
from tflite_partition import ModelError, load
from tflite_partition.format.load import c_source
from tflite_partition.format.load.folders import passed_over
from tflite_partition.format.load.sources import find_sources, open_bytes


@pytest.fixture(scope="module")
def model(models):
    return (models / "fc_dynamic_range.tflite").read_bytes()


def listed(data, spell="0x{:02x}".format, between=", ", line_end=",\n  "):
    return line_end.join(between.join(map(spell, data[at : at + 12])) for at in range(0, len(data), 12))


def source(data, name="net"):
    return f"unsigned char {name}[] = {{\n  {listed(data)}\n}};\nunsigned int {name}_len = {len(data)};\n"


def opened(text, member=None):
    data = text.encode() if isinstance(text, str) else text
    return {
        each.path: getattr(each, "error", None) or bytes(each.data)
        for each in open_bytes(memoryview(data), "f", member)
    }


@pytest.mark.parametrize(
    "declaration",
    [
        "unsigned char net[] = {@};",
        '#include "a//b.h"\nalignas(16) const unsigned char net[] = {@,};',
        "const uint8_t net[SIZE + 1] PROGMEM DATA_ALIGN_ATTRIBUTE =\n{@\n};",
        'const char net[] __attribute__((section(".a{"), aligned(8))) = {@};',
        "#define ALIGN(X) \\\n _a(X)\nMODEL_SECTION(EI_MODEL_SECTION) ALIGN(16) const char net[] = {@};",
        "namespace a {\n[[maybe_unused]] constexpr uint8_t net[] [[gnu::aligned(16)]] {@};\n}",
        "constexpr std::array<uint8_t, 9> net = {{@}};",
        "#if A\nchar net[] ALIGNED = {\n#else\nchar net[] = {\n#endif\n@};",
        '// 模型, it\'s {\n/* char old[] = {@}; */ char q = \'"\'; char net[] = {@}; char *s = "\\"/*";',
        "const float mean[] = {0.5f, 1e3};\nchar image[] = {1, 2, 3, 4, 5, 6, 7, 8};\nchar net[] = {@};",
    ],
)
def test_declarations(model, declaration):
    text = declaration.replace("@", listed(model))
    assert opened(text) == {"f": model}
    assert opened(text, "net") == {"f::net": model}


@pytest.mark.parametrize(
    "spell",
    [str, hex, "0X{:02X}U".format, "0{:o}".format, "(char){:4}".format, lambda byte: str((byte ^ 128) - 128)],
)
def test_elements(model, spell):
    assert opened(f"char net[] = {{{listed(model, spell, ',', ', // 1, 2 }' + os.linesep)}}};") == {
        "f": model
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_encodings_and_line_ends(model, encoding, newline):
    assert opened(("// © Müller\n" + source(model)).replace("\n", newline).encode(encoding)) == {"f": model}


def test_a_list_without_a_declaration(model):
    assert opened(f"  {listed(model)}\n") == {"f": model}


def test_several_arrays(model, tmp_path):
    text = source(model, "a") + source(model + b"1", "wake") + source(model + b"2", "a")
    assert opened(text) == {"f::a": model, "f::wake": model + b"1", "f::a~2": model + b"2"}
    assert "did you mean 'wake'" in opened(text, "woke")["f::woke"]
    (tmp_path / "m.cc").write_text(text)
    assert bytes(load(f"{tmp_path}/m.cc::a~2").data) == model + b"2"
    with pytest.raises(ModelError, match=r"holds 3 models; name one, as in .*m\.cc::a"):
        load(tmp_path / "m.cc")


def test_a_long_array_on_standard_input(model, run_cli):
    padded = model + bytes(range(256)) * 1600
    assert opened(source(padded)) == {"f": padded}
    assert run_cli("-", "-d", "flex", stdin=source(padded).encode()).status == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("char m[] = {@", "no closing brace"),
        ("char m[] = {@, 256};", "'256', which is not a byte"),
        ("char m[] = {@, ...};", "'...', which is not a byte"),
        ("char m[] = {@, 1\n2};", "'1 2', which is not a byte"),
        ("char m[] = {@,, 1};", "two commas"),
        ("char m[] = {@,\n#if A\n1,\n#endif\n};", "'#if A 1'"),
        ("char m[] = {28, 0, 0, 0, 84, 70, 76, 51};", "truncated"),
        ("char m[] = {1, @};", "none of its arrays"),
        ("extern const unsigned char g_model[];", "only declares"),
        ('INCBIN(m, "m.tflite");', "name that .tflite"),
        ("const ALIGN(16) int8_t tensor_data0[2] = {1, 2};", "EON Compiler"),
        ("Some notes on a model.", "this is text"),
    ],
)
def test_the_cause_is_named(model, text, cause):
    assert cause in opened(text.replace("@", listed(model)))["f"]


def test_the_limit(model, monkeypatch):
    monkeypatch.setattr(c_source, "MAX_TEXT_BYTES", 100)
    assert "the limit for C arrays" in opened(source(model))["f"]


def test_source_in_an_archive(model):
    files = {"src/m.h": source(model).encode(), "src/main.cpp": b"int main() {}"}
    assert opened(zipped(files, zipfile.ZIP_DEFLATED)) == {"f::src/m.h": model}
    both = zipped({**files, "m.tflite": model})
    assert opened(both) == {"f::m.tflite": model}
    assert opened(both, "src/m.h::net") == {"f::src/m.h::net": model}


def test_a_folder_gives_only_source_that_holds_a_model(model, tmp_path):
    (tmp_path / "m.cpp").write_text(source(model))
    (tmp_path / "m.h").write_text("extern unsigned char net[];")
    (tmp_path / "empty.c").touch()
    os.mkfifo(tmp_path / "pipe.c")
    assert [each.path for each in find_sources([str(tmp_path)])] == [f"{tmp_path}/m.cpp"]


def test_models_under_other_suffixes_are_counted(model, tmp_path):
    for name, data in {"a.bin": model, "b": b"LITERTLM", "c.bin": b"weights!"}.items():
        (tmp_path / name).write_bytes(data)
    os.mkfifo(tmp_path / "pipe")
    assert f"{tmp_path}/a.bin (2 in all)" in find_sources([str(tmp_path)])[0].error
    (tmp_path / "d.tflite").write_bytes(model)
    assert passed_over([str(tmp_path)]) == [f"{tmp_path}/a.bin", f"{tmp_path}/b"]
    assert passed_over([str(tmp_path), f"{tmp_path}/b"]) == [f"{tmp_path}/a.bin"]

import pytest

from slotwise.config.fields.secrets import MAX_SECRET_BYTES, MissingSecret, SecretRef


def test_a_variable_is_read_when_it_is_needed(monkeypatch):
    reference = SecretRef(secret_env="SOME_TOKEN")
    monkeypatch.delenv("SOME_TOKEN", raising=False)
    with pytest.raises(MissingSecret, match="SOME_TOKEN is empty or not set"):
        reference.read()
    monkeypatch.setenv("SOME_TOKEN", "abc")
    assert reference.read() == "abc"


def test_a_file_loses_only_what_an_editor_adds(tmp_path):
    (tmp_path / "token").write_bytes(" pä ss\r\n".encode("utf-8-sig"))
    assert SecretRef(secret_file=str(tmp_path / "token")).read() == " pä ss"


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (None, "No such file"),
        (b"\n", "is empty"),
        ("abc".encode("utf-16"), "not UTF-8"),
        pytest.param(b"x" * (MAX_SECRET_BYTES + 1), "larger than", id="large"),
    ],
)
def test_an_unusable_file_is_named_with_the_cause(tmp_path, data, words):
    if data is not None:
        (tmp_path / "token").write_bytes(data)
    with pytest.raises(MissingSecret, match=f"token .*{words}"):
        SecretRef(secret_file=str(tmp_path / "token")).read()


def test_a_secret_file_may_be_named_from_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "token").write_text("hunter2\n")
    assert SecretRef(secret_file="~/token").read() == "hunter2"
    with pytest.raises(MissingSecret, match="~no-such-user/token cannot be read"):
        SecretRef(secret_file="~no-such-user/token").read()

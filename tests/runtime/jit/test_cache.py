"""The cache of compiled code, as later processes find it."""

import shutil
from pathlib import Path

import pytest
from processes import DIE_IN_A_WRITE, FILL_THE_DISK, POSIX, died_in_a_write, output_of, python, start

import bagwood

pytestmark = pytest.mark.process

# Prints a small kernel's result, and whether it had to be compiled.
USE_A_KERNEL = """
from bagwood import sampling
rows = sampling.drawn_rows(sampling.plan_bags(0, 5, 1.0, None, None), 0)
print(rows.tolist(), len(sampling._count_rows.stats.cache_misses))
"""
DOUBLING = """
from bagwood.runtime.jit.decorators import kernel
@kernel
def double(number):
    return number + number
"""
# Both signatures' results, and how many had to be compiled.
USE_BOTH = "from doubling import double; print(double(2), double(0.25), len(double.stats.cache_misses))"


@pytest.fixture
def install(tmp_path):
    """A copy of the package with nothing compiled."""
    shutil.copytree(
        Path(bagwood.__file__).parent, tmp_path / "bagwood", ignore=shutil.ignore_patterns("__pycache__")
    )
    return tmp_path


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, for processes that can import `doubling`."""
    (tmp_path / "doubling.py").write_text(DOUBLING)
    monkeypatch.setenv("PYTHONPATH", str(Path(bagwood.__file__).parents[1]))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cache"


def test_a_kernel_goes_stale_when_one_that_it_calls_changes(install):
    first = python(USE_A_KERNEL, PYTHONPATH=str(install))
    second = python(USE_A_KERNEL, PYTHONPATH=str(install))
    assert first[-1] == "1"
    assert second == first[:-1] + "0"
    source = install / "bagwood" / "runtime" / "random.py"
    source.write_text(source.read_text().replace("unsigned(27)", "unsigned(9)"))
    assert python(USE_A_KERNEL, PYTHONPATH=str(install))[:-1] != first[:-1]


def test_a_kernel_goes_stale_when_a_file_without_compiled_code_changes(install):
    python(USE_A_KERNEL, PYTHONPATH=str(install))
    source = install / "bagwood" / "views" / "text.py"
    source.write_text(source.read_text() + "A_CONSTANT = 1\n")
    assert python(USE_A_KERNEL, PYTHONPATH=str(install))[-1] == "1"


@POSIX
def test_with_nowhere_to_write_it_compiles_in_memory(install):
    # Even root cannot make a folder where a file stands.
    for folder in [path for path in install.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()
    nowhere = str(install / "bagwood" / "__pycache__")
    output = python(
        USE_A_KERNEL, PYTHONPATH=str(install), HOME=nowhere, XDG_CACHE_HOME=nowhere, NUMBA_CACHE_DIR=""
    )
    assert output == python(USE_A_KERNEL)[:-1] + "1"
    assert not list(install.rglob("*.nbc"))


def test_damaged_files_are_compiled_again_and_mended(cache):
    assert python(USE_BOTH) == "4 0.5 2"
    files = list(cache.rglob("*.nbc"))
    first, second = (file.read_bytes() for file in files)
    flipped = second[:2000] + bytes([second[2000] ^ 1]) + second[2001:]
    for contents in (first[:-100], flipped), (second, first):
        for file, content in zip(files, contents, strict=True):
            file.write_bytes(content)
        assert python(USE_BOTH) == "4 0.5 2"
    assert python(USE_BOTH) == "4 0.5 0"


def test_two_processes_that_compile_at_once_keep_each_signature_with_its_code(cache):
    # Each writes only once both have compiled, which is when a shared index would give both one number.
    meet = """
        import os, pathlib, time
        from bagwood.runtime.jit.cache import KernelCache
        def write(cache, build, code, write=KernelCache.write):
            pathlib.Path(f"{os.getpid()}.ready").touch()
            deadline = time.time() + 100
            while len(list(pathlib.Path().glob("*.ready"))) < 2 and time.time() < deadline:
                time.sleep(0.001)
            write(cache, build, code)
        KernelCache.write = write
        from doubling import double
    """
    both = [start(meet, f"print(double({number}))") for number in (2, 0.25)]
    assert list(map(output_of, both)) == ["4", "0.5"]
    assert python(USE_BOTH) == "4 0.5 0"


@POSIX
def test_neither_a_full_disk_nor_a_kill_spoils_the_cache(cache):
    assert python(FILL_THE_DISK, USE_BOTH) == "4 0.5 2"
    assert not [path for path in cache.rglob("*") if path.is_file()]
    assert died_in_a_write(start(DIE_IN_A_WRITE, USE_BOTH))
    assert [python(USE_BOTH) for _ in range(2)] == ["4 0.5 2", "4 0.5 0"]


def test_a_cache_that_is_lost_during_a_run_does_not_stop_it(cache):
    lose = f"import doubling, shutil; shutil.rmtree({str(cache)!r}); open({str(cache)!r}, 'w').close()"
    assert python(lose, USE_BOTH) == "4 0.5 2"

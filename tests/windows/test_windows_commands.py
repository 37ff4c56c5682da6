"""The commands on a Windows PC."""


def test_it_is_windows_with_all_that_a_minion_imports(windows):
    code = "import can, fmpy, numba, pyxcp.master, sys, xilrl.minion.serve; print(sys.platform)"
    assert windows.run(windows.python, "-c", code) == "win32\n"

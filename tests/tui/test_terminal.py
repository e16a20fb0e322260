import signal

import pytest

from benchmarks.workbench_terminal import Terminal


@pytest.mark.parametrize("inherited", [signal.SIG_DFL, signal.SIG_IGN])
def test_it_leaves_when_its_terminal_hangs_up(workspace, inherited):
    before = signal.signal(signal.SIGHUP, inherited)  # as under nohup
    try:
        terminal = Terminal(workspace.home)
    finally:
        signal.signal(signal.SIGHUP, before)
    with terminal:
        terminal.until("No runs yet")
        terminal.hang_up()
        assert terminal.process.wait(20) is not None


def test_it_loads_no_model_library_and_q_quits(filled):
    with Terminal(filled.home, 80, 24) as terminal:
        terminal.until("6 runs")
        for keys, answer in {"\r": "Detector", "4": "likeliest", "e": "New run"}.items():
            terminal.press(keys).until(answer)
        assert not [each.path for each in terminal.process.memory_maps() if "torch" in each.path]
        terminal.press("\x1b").until("Run 6")
        assert terminal.press("q").ended() == 0

"""Threads, signals and forks."""

import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from specimens import CPUS, MINUTES_OF_TRIPS, accumulator, busy_loop, mlp, run_script, trips

import nnplay
from harness import build, node, rand, save


def wait_until_at_work(thread, seconds=0.02):
    """By the thread's own CPU time, so that a busy machine changes nothing."""
    clock = time.pthread_getcpuclockid(thread.ident)
    while time.clock_gettime(clock) < seconds:
        time.sleep(0.005)


def test_a_call_on_a_session_goes_ahead_while_another_runs():
    session, options, ends = nnplay.InferenceSession(busy_loop()), nnplay.RunOptions(), []
    expected = session.run(None, trips(3))[0]  # After a brief run, the next starts with the GIL.
    session.run(None, trips(0))

    def run_long():
        with pytest.raises(nnplay.Cancelled):
            session.run(None, trips(MINUTES_OF_TRIPS), options)
        ends.append("long")

    thread = threading.Thread(target=run_long, daemon=True)
    thread.start()
    wait_until_at_work(thread)
    assert np.array_equal(session.run(None, trips(3))[0], expected)
    ends.append("short")
    options.terminate = True
    thread.join()
    assert ends == ["short", "long"]


@pytest.mark.parametrize("kind", ["session", "player"])
def test_threads_that_share_one_get_their_own_answers(kind):
    model, inputs = nnplay.convert(mlp()), [rand(1 + 37 * (i % 9), 16) for i in range(300)]
    session, player = nnplay.InferenceSession(model), nnplay.Player(model, threads=2)
    run = player.run if kind == "player" else lambda x: session.run(None, {"x": x})
    with ThreadPoolExecutor(6) as pool:
        outputs = list(pool.map(run, inputs))
    alone = nnplay.Player(model)
    assert all(
        np.array_equal(y, alone.run(x)[0]) for x, (y, _) in zip(inputs, outputs, strict=True)
    )


def test_calls_on_a_session_with_states_take_turns():
    session = nnplay.InferenceSession(accumulator(), states={"total": "next"})
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda _: session.run(None, {"x": [1, 1]})[0][0], range(200))
    assert sorted(totals) == list(range(1, 201))


def test_ctrl_c_stops_a_run_and_the_session_goes_on():
    script = f"""if True:
        import signal, sys
        import numpy as np, nnplay

        signal.signal(signal.SIGINT, signal.default_int_handler)
        session, x = nnplay.InferenceSession(sys.argv[1]), np.ones((96, 96), np.float32)
        try:
            signal.signal(signal.SIGVTALRM, lambda *_: print("running", flush=True))
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            session.run(None, dict(trips={MINUTES_OF_TRIPS}, x=x))
        except KeyboardInterrupt:
            print(session.run(None, dict(trips=0, x=x))[0].sum())
    """
    command = [sys.executable, "-c", script, save(busy_loop())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "running\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[0] == "9216.0\n"
        finally:
            child.kill()


def test_a_signal_stops_a_conversion_and_leaves_no_file(tmp_path):
    script = """
        import signal, sys
        import numpy as np, nnplay

        sample = dict(trips=300, x=np.ones((96, 96), np.float32))
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
        try:
            nnplay.convert(*sys.argv[1:], weights="f16", calibration=[sample] * 100_000)
        except KeyboardInterrupt:
            print("stopped")
    """
    assert run_script(script, save(busy_loop()), tmp_path / "m.nnp") == "stopped\n"
    assert list(tmp_path.iterdir()) == []


def test_a_child_forked_amid_runs_has_working_objects_and_threads_of_its_own():
    """The script then exits with its daemon threads still running."""
    script = f"""
        import os, sys, threading, time
        import numpy as np, nnplay

        options = nnplay.SessionOptions(intra_op_num_threads=2)
        session = nnplay.InferenceSession(sys.argv[1], options)
        player = nnplay.Player(session.model, threads=2)
        counter = nnplay.Player(nnplay.convert(sys.argv[2], states=dict(total="next")), threads=2)
        counter.run([1, 2])
        short = dict(trips=3, x=np.ones((96, 96), np.float32))
        (expected,) = player.run(short)

        for run in (player.run, lambda feeds: session.run(None, feeds)):
            long = short | dict(trips={MINUTES_OF_TRIPS})
            thread = threading.Thread(target=run, args=[long], daemon=True)
            thread.start()
            while time.clock_gettime(time.pthread_getcpuclockid(thread.ident)) < 0.02:
                time.sleep(0.005)

        if os.fork() == 0:
            print(np.array_equal(player.run(short)[0], expected),
                  np.array_equal(session.run(None, short)[0], expected),
                  counter.run([1, 2])[0].tolist(),
                  len(os.listdir("/proc/self/task")))
            sys.exit()
        sys.exit(os.wait()[1] != 0)
    """
    printed = run_script(script, save(busy_loop()), save(accumulator()))
    assert printed == f"True True [2.0, 4.0] {2 if CPUS > 1 else 1}\n"


def test_a_conversion_can_be_stopped_within_a_stage():
    """The callback is told of a stage again and again, and so can end it."""
    nodes = [node("Tanh", f"x{i}", f"x{i + 1}") for i in range(60_000)]
    stages = []

    def progress(stage, fraction):
        stages.append(stage)
        if stages[-2:] == ["optimising"] * 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        nnplay.convert(build(nodes, {"x0": [2]}, "x60000"), progress=progress)
    assert stages[-1] == "optimising"


LONG_STEPS = {
    "attention": (node("Attention", "x x x", "y"), [1, 8, 16384, 64], {}),
    "product": (node("MatMul", "x x", "y"), [6000, 6000], {}),
    "convolution": (node("Conv", "x w", "y"), [1, 64, 900, 900], {"w": (64, 64, 9, 9)}),
    "winograd": (node("Conv", "x w", "y"), [1, 1024, 300, 300], {"w": (1024, 1024, 3, 3)}),
    "recurrence": (
        node("RNN", "x w r", "y", hidden_size=900),
        [40000, 1, 1],
        {"w": (1, 900, 1), "r": (1, 900, 900)},
    ),
}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", LONG_STEPS)
def test_a_deadline_ends_a_run_within_its_one_long_step(name, threads):
    step, shape, weights = LONG_STEPS[name]
    constants = {name: rand(*each) for name, each in weights.items()}
    model = nnplay.convert(build([step], {"x": shape}, "y", opset=23, **constants))
    player = nnplay.Player(model, threads=threads)
    x, start = np.ones(shape, np.float32), time.thread_time()
    with pytest.raises(nnplay.DeadlineExceeded):
        player.run([x], timeout=0.15)
    # The thread's own time, which a busy machine does not add to. Each whole step takes seconds.
    assert time.thread_time() - start < 1


def test_many_open_sessions_have_the_threads_of_one():
    script = """
        import os, sys
        import numpy as np, nnplay

        options, sessions = nnplay.SessionOptions(intra_op_num_threads=2), []
        model = nnplay.convert(sys.argv[1])
        for count in (1, 999):
            sessions += [nnplay.InferenceSession(model, options) for _ in range(count)]
            for session in sessions:
                session.run(None, dict(x=np.ones((500, 16), np.float32)))
            print(len(os.listdir("/proc/self/task")))
    """
    one, many = run_script(script, save(mlp())).split()
    assert one == many

from labrack_cli.supervisor import SupervisedServer
from labrack_shared.testing import eventually


def test_a_restart_that_fails_is_tried_again(tmp_path, caplog):
    shell, starts = tmp_path / "sh", tmp_path / "starts"
    shell.symlink_to("/bin/sh")
    # A stand-in for a server, which takes its own program away as it ends.
    server = SupervisedServer("toy", [str(shell), "-c", f"printf x >> '{starts}'; rm '{shell}'"])
    try:
        eventually(lambda: "could not be started" in caplog.text)
        shell.symlink_to("/bin/sh")
        assert eventually(lambda: starts.read_text() == "xx")
    finally:
        server.ask_to_stop()
        server.wait_stopped()

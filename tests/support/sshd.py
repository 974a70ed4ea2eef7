"""A stand-in for a board's login: OpenSSH's sshd and the real sudo, on loopback.

The server has a mount namespace of its own, so its users exist nowhere else on the machine.
"""

import os
import secrets
import shlex
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

PASSWORD = f"pass word ${secrets.token_hex(16)}"  # it leads to root, so nobody else may know it
HOME = "/run/it's a $HOME"
# Only "student" logs in with a password. Only "trusted" may use sudo without one.
USERS = {"student": 61001, "keyholder": 61002, "trusted": 61003}
SUDOERS = """\
Defaults env_reset, !fqdn, !lecture, !syslog, !pam_session, passwd_tries=1, timestamp_timeout=0
Defaults secure_path="/usr/sbin:/usr/bin:/sbin:/bin"
student, keyholder ALL=(ALL) ALL
trusted ALL=(ALL) NOPASSWD: ALL
"""
SERVER_CONFIG = """\
ListenAddress 127.0.0.1:{port}
HostKey /run/board/host_key
AuthorizedKeysFile /run/board/user_key.pub
PidFile none
StrictModes no
UsePAM no
Match User student
    PubkeyAuthentication no
"""
CLIENT_CONFIG = """\
Host stranger
    HostKeyAlias stranger
Host switched-off
    Port {closed_port}
Host *
    HostName 127.0.0.1
    Port {port}
    HostKeyAlias board
    IdentityFile "{folder}/user_key"
    IdentitiesOnly yes
    IdentityAgent none
    UserKnownHostsFile "{folder}/known_hosts"
    GlobalKnownHostsFile none
"""
MOUNTS = """\
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /var/log
mkdir /run/sshd /run/board "$2"
mount --bind "$1" /run/board
mount --bind "$1/home" "$2"
for name in passwd shadow sudoers profile.d; do mount --bind "$1/$name" "/etc/$name"; done
exec "$3" -D -e -f /run/board/sshd_config
"""


@dataclass
class Server:
    """Known to its `ssh` as "board". "stranger" has no known key, and "switched-off" refuses."""

    folder: Path

    @property
    def environment(self):
        """In which `ssh` is the system's, with this server's configuration and not the user's."""
        return os.environ | {"PATH": f"{self.folder / 'client'}:{os.environ['PATH']}"}

    def install_python(self, *command):
        """Makes `command` the python3 of PYNQ's profile, which no shell here reads unasked."""
        write_program(self.folder / "venv/python3", f'exec {shlex.join(map(str, command))} "$@"')

    def left_in_home(self):
        return sorted(path.name for path in (self.folder / "home").glob(".codesign*"))


def write_program(path, script):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def _write_accounts(folder):
    hashed = subprocess.check_output(
        ["openssl", "passwd", "-6", "-stdin"], input=PASSWORD, text=True
    ).strip()
    passwd = ["root:x:0:0::/root:/bin/sh", "sshd:x:61000:65534::/run/sshd:/bin/false"]
    passwd += [f"{name}:x:{uid}:{uid}::{HOME}:/bin/bash" for name, uid in USERS.items()]
    shadow = ["root:*:19000::::::", *(f"{name}:{hashed}:19000::::::" for name in USERS)]
    (folder / "passwd").write_text("\n".join(passwd) + "\n")
    (folder / "shadow").write_text("\n".join(shadow) + "\n")
    (folder / "sudoers").write_text(SUDOERS)
    (folder / "sudoers").chmod(0o440)
    for name in ("home", "profile.d"):
        (folder / name).mkdir()
    (folder / "home").chmod(0o777)
    (folder / "home/.bashrc").write_text("echo Welcome to the board\n")
    (folder / "profile.d/pynq_venv.sh").write_text('export PATH="/run/board/venv:$PATH"\n')


def _write_keys(folder):
    for name in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / name], check=True)
    (folder / "known_hosts").write_text(f"board {(folder / 'host_key.pub').read_text()}")


def _bound_socket():
    bound = socket.socket()
    bound.bind(("127.0.0.1", 0))
    return bound


@contextmanager
def running_server(folder, ssh, sshd):
    folder.chmod(0o755)
    _write_accounts(folder)
    _write_keys(folder)
    with _bound_socket() as closed:
        with _bound_socket() as free:
            port = free.getsockname()[1]
        ports = {"port": port, "closed_port": closed.getsockname()[1]}
        (folder / "sshd_config").write_text(SERVER_CONFIG.format(**ports))
        (folder / "ssh_config").write_text(CLIENT_CONFIG.format(folder=folder, **ports))
        client = shlex.join([ssh, "-F", str(folder / "ssh_config")])
        write_program(folder / "client/ssh", f'exec {client} "$@"')
        log = folder / "sshd.log"
        command = ["unshare", "--mount", "sh", "-ec", MOUNTS, "sh", folder, HOME, sshd]
        with log.open("w") as output, subprocess.Popen(command, stderr=output) as server:
            try:
                while "Server listening" not in log.read_text():
                    assert server.poll() is None, log.read_text()
                    time.sleep(0.05)
                yield Server(folder)
            finally:
                server.terminate()

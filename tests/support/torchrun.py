"""torchrun with two processes. Its own rendezvous would listen on every interface, so it is handed one on loopback."""

import socket
import sys

from torch.distributed import TCPStore, run

if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    host, port = listener.getsockname()
    store = TCPStore(host, port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach())
    run.main(["--nproc-per-node=2", f"--master-addr={host}", f"--master-port={port}", *sys.argv[1:]])

"""A BuildGrid worker that hands each lease to buildbox-run: NAME ENGINE LOCAL-STORAGE

BuildGrid's own worker, buildbox-worker, is in no package registry.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import grpc
from buildgrid._protos.build.bazel.remote.execution.v2 import remote_execution_pb2 as execution
from buildgrid._protos.google.devtools.remoteworkers.v1test2 import bots_pb2 as bots
from buildgrid._protos.google.devtools.remoteworkers.v1test2 import bots_pb2_grpc as bots_grpc

LONG_POLL_SECONDS = 20


def run(lease: bots.Lease, storage: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        action, result = Path(folder, "action"), Path(folder, "result")
        action.write_bytes(lease.payload.value)
        files = [f"--action={action}", f"--action-result={result}"]
        subprocess.run(
            ["buildbox-run", f"--remote={storage}", "--staging-mode=copy-or-link", *files], check=True
        )
        lease.result.Pack(execution.ActionResult.FromString(result.read_bytes()))
    lease.state = bots.COMPLETED
    print("finished an action", flush=True)


def serve(name: str, engine: str, storage: str) -> None:
    stub = bots_grpc.BotsStub(grpc.insecure_channel(engine))
    session = bots.BotSession(bot_id=name, status=bots.OK)
    session = stub.CreateBotSession(
        bots.CreateBotSessionRequest(bot_session=session), timeout=LONG_POLL_SECONDS
    )
    while True:
        for lease in session.leases:
            if lease.state == bots.PENDING:
                lease.state = bots.ACTIVE
            elif lease.state == bots.ACTIVE:
                run(lease, storage)
        request = bots.UpdateBotSessionRequest(name=session.name, bot_session=session)
        session = stub.UpdateBotSession(request, timeout=LONG_POLL_SECONDS)


serve(*sys.argv[1:])

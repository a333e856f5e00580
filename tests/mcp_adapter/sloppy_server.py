"""An MCP server with the faults that real ones have. It exits on what it does not know, and outlives its input."""

import json
import os
import sys
import time

RESULTS = {
    "pid": {"result": {"structuredContent": {"pid": os.getpid()}}},
    "unreadable": {"result": {"content": "no list"}},
    "long_error": {"error": {"code": -32000, "message": "wrong " * 100_000}},
}

while len(sys.argv) > 1 and not os.path.exists(sys.argv[1]):
    time.sleep(0.05)
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "sloppy", "version": "1"}}
        reply = {"result": {"protocolVersion": "2024-11-05", **about}}
    elif request["method"] == "tools/list":
        reply = {"result": {"tools": [{"name": name, "inputSchema": {}} for name in RESULTS]}}
    elif request["method"] == "tools/call":
        reply = RESULTS[request["params"]["name"]]
    elif "id" in request:
        sys.exit(1)
    else:
        continue
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
time.sleep(60)

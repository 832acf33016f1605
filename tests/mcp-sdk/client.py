"""client.py REVISION REGISTRATION: completes the ready task with the official Python SDK."""

import asyncio
import json
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters


async def main(revision: str, registration: str) -> None:
    server = StdioServerParameters(**json.loads(registration)["mcpServers"]["coyard"])
    async with Client(server, mode="auto" if revision >= "2026" else "legacy") as client:

        async def call(tool: str, **arguments: object) -> dict:
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result
            assert json.loads(result.content[0].text) == result.structured_content
            return result.structured_content["data"]

        assert "task_claim" in [tool.name for tool in (await client.list_tools()).tools]
        assert (await client.call_tool("task_claim", {})).is_error, "a mutation went through without a key"
        name = (await call("prime"))["name"]
        claim = await call("task_claim", key=f"{name}-claim")
        task, worktree = claim["task_id"], claim["directory"]
        Path(worktree, f"{name}.txt").write_text(client.protocol_version)
        check = await call("do", action="check", directory=worktree, key=f"{name}-check")
        assert revision in check["output_tail"]
        await call("task_submit", task_id=task, summary="Done", commit=True, key=f"{name}-submit")
        merge = await call("integrate", task_id=task, close=True, detach=True, key=f"{name}-integrate")
        await call("op_wait", operation_id=[merge["operation"]["id"]])


asyncio.run(main(*sys.argv[1:]))

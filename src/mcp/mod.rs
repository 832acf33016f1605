//! A stdio MCP server whose tools are the commands.
